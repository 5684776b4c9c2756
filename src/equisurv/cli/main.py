"""The `equisurv` command. Each subcommand imports its library code only when it runs."""

import gc
import io
import sys

import typer

from equisurv.cli.audit import audit
from equisurv.cli.mitigate import mitigate
from equisurv.cli.predict import predict
from equisurv.cli.reproduce import reproduce
from equisurv.cli.run import run
from equisurv.cli.validate import validate
from equisurv.core.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


for command in (reproduce, run, predict, validate, audit, mitigate):
    app.command()(command)


@app.callback()
def describe() -> None:
    """Fair and interpretable survival analysis."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels that the terminal cannot show
    # Imports and figures make many lasting objects, which the collector would keep walking.
    gc.set_threshold(200_000)
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        cause = "There is not enough memory." if isinstance(error, MemoryError) else error
        print(f"Error: {cause}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # spares a last walk at exit

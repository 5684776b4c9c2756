"""The entry point that every script of the workflow shares."""

import json
import os
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from equisurv.core.errors import InputError
from equisurv.io.files import STATE_FOLDER, write_text

# The file names the run that holds the folder, and the variable the run that started this job.
RUN_FILE, RUN_VARIABLE = Path(STATE_FOLDER, "run"), "EQUISURV_RUN"
ERRORS = Path("work", "errors")
_COUNTS = {Path: None, Path | None: "?", list[Path]: "*"}


def run_stage(main: Callable[..., None], arguments: Sequence[str]) -> None:
    """Call `main` with `--NAME` for each path that it takes, and the rest from `--options`."""
    if RUN_VARIABLE in os.environ:
        threading.Thread(target=_end_with_run, daemon=True).start()
    try:
        main(**_keywords(main, arguments))
    except InputError as error:
        # The message may quote a patient's values, and logs are shared.
        record = ERRORS / f"{Path(main.__code__.co_filename).stem}-{os.getpid()}.txt"
        write_text(record, f"Error: {error}\n")
        sys.exit(f"Error: The data or the settings cannot be used. The cause is in {record}")
    except OSError as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: There is not enough memory.")
    print(f"Done by {sys.executable} in {time.process_time():.1f} s of CPU time.", flush=True)
    # Unloading torch or R takes longer than many a stage's work, and all output is closed by now.
    os._exit(0)


def shared_out(paths: Sequence[Path], count: int) -> list[Sequence[Path]]:
    """Equal runs of the paths, for so many figures or tables that each have several formats."""
    size = len(paths) // max(count, 1)
    return [paths[place * size : (place + 1) * size] for place in range(count)]


def _keywords(main: Callable[..., None], arguments: Sequence[str]) -> dict[str, Any]:
    parser = ArgumentParser()
    parser.add_argument("--options", type=json.loads, default={})
    for name, kind in main.__annotations__.items():
        if kind in _COUNTS:
            flag = f"--{name.replace('_', '-')}"
            parser.add_argument(flag, type=Path, nargs=_COUNTS[kind], required=True)
    found = vars(parser.parse_args(arguments))
    return found.pop("options") | found


def _end_with_run() -> None:
    """A job that outlives a killed run must not write over the next run's results."""
    while True:
        with suppress(OSError):
            if RUN_FILE.read_text() != os.environ[RUN_VARIABLE]:
                os._exit(1)
        time.sleep(0.2)

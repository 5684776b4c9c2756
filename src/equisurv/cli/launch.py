"""Running Snakemake for the command line."""

import hashlib
import io
import shutil
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr
from importlib.util import find_spec
from pathlib import Path

from equisurv.cli.terminal import LOGGER_NAME, Terminal
from equisurv.core.errors import InputError
from equisurv.core.threads import available_cores
from equisurv.io.files import STATE_FOLDER, write_text
from equisurv.studies.config import Study
from equisurv.studies.location import ROOT
from equisurv.studies.workflow import folder

_LONGEST_POLL_SECONDS = 180  # the Slurm plugin's
_RESULTS = {"tune": "tuning.csv", "tables_and_figures": "tables"}


def launch(
    study: Study,
    out: Path | None,
    *,
    cores: int | None = None,
    dry_run: bool = False,
    profile: str | None = None,
    extra: Sequence[str] = (),
) -> bool:
    """Bring `out` up to date with the study, and say whether that worked."""
    from snakemake.cli import args_to_api, parse_args

    out = (out or Path(folder.default_folder(study))).expanduser().resolve()
    options = _profile_options(profile)
    if not dry_run:
        folder.take(out, folder.owned_entries(study))
    # Cluster jobs read this file again, so another config must never replace it.
    content = study.model_dump_json()
    config = out / STATE_FOLDER / f"study-{hashlib.sha256(content.encode()).hexdigest()[:12]}.json"
    if not config.exists():
        write_text(config, content)
    options += ["--configfile", str(config), "--snakefile", str(ROOT / "Snakefile")]
    options += ["--logger", LOGGER_NAME, "--directory", str(out)]
    if dry_run:
        options.append("--dry-run")
    options += ["--cores", str(cores or available_cores())]
    # A flag ends the list of values before it, so that a target in `extra` is not taken for one.
    with Terminal(out) as terminal:
        # The parser announces the profiles, but must be heard if a user's arguments are wrong.
        with nullcontext() if extra else redirect_stderr(io.StringIO()):
            parser, arguments = parse_args([*options, "--nocolor", *extra])
        terminal.is_dry = arguments.dryrun
        if arguments.executor == "slurm" and not arguments.dryrun:
            _check_jobs_can_be_followed(terminal, arguments.slurm_status_command)
        succeeded = args_to_api(arguments, parser)
    result = next((_RESULTS[word] for word in extra if word in _RESULTS), "report.html")
    terminal.finish(succeeded, result)
    return succeeded


def _profile_options(profile: str | None) -> list[str]:
    options = ["--workflow-profile", str(ROOT / "profiles" / "default")]
    if profile == "slurm":
        if not find_spec("snakemake_executor_plugin_slurm"):
            raise InputError(
                "Slurm needs Snakemake's plugin. Install it with "
                "`python -m pip install snakemake-executor-plugin-slurm`, or `make env-slurm` in "
                "the checkout."
            )
        profile = str(ROOT / "profiles" / "slurm")
    elif profile and not Path(profile).is_dir():
        raise InputError(f"--profile takes 'slurm' or a profile's folder; got '{profile}'.")
    return [*options, "--profile", profile] if profile else options


def _check_jobs_can_be_followed(terminal: Terminal, command: str) -> None:
    """Without accounting, a job that has left the queue's memory counts as running for ever."""
    from snakemake_executor_plugin_slurm import job_status_query as slurm

    if not shutil.which("sbatch"):
        raise InputError("Slurm's sbatch is not on the path. Run this on a login node.")
    memory = slurm.get_min_job_age()
    if memory and memory <= _LONGEST_POLL_SECONDS and command != "sacct":
        terminal.errors.print(
            f"This cluster has no job accounting, and forgets a job {memory} s after its end, so "
            "the run may miss one. If it waits on an empty queue, press Ctrl-C and run it again."
        )

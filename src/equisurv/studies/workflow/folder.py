"""A run's hold on its output folder."""

import os
import shutil
import uuid
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from equisurv.core.errors import InputError
from equisurv.io.files import STATE_FOLDER, claim, read_json, write_json
from equisurv.studies.config import Study
from equisurv.studies.workflow.stage import RUN_FILE, RUN_VARIABLE

_LOCK_SECONDS = 0.3  # time enough to clear the lock of a process that has died


def default_folder(study: Study) -> str:
    if study.kind == "own":
        return "results/own"
    return "results/quick" if study.quick else "results/paper"


def owned_entries(study: Study) -> list[str]:
    """The entries of the output folder that a run may write."""
    folders = ["work", "logs", "tables", "figures", "trade_off"]
    files = ["metrics.csv", "not_estimable.csv", "provenance.json", "report.html", "frontier.csv"]
    if study.kind == "own":
        return [
            *folders,
            *files,
            "models",
            "audit.csv",
            "gaps.csv",
            "subgroups.csv",
            "site_performance.csv",
            "report_files",
            "shapes.csv",
            "importances.csv",
            "recommendation.json",
        ]
    return [*folders, *files, "comparison.csv", "claims.csv", "tuning.csv"]


def take(folder: Path, names: Sequence[str]) -> None:
    """Claim `names` in the folder, and keep other runs out until this process ends."""
    claim(folder, names, ["config.yaml"])
    _lock(folder.resolve(), tuple(names))


@cache
def _lock(folder: Path, names: tuple[str, ...]) -> BaseFileLock:
    lock = FileLock(folder / STATE_FOLDER / "lock", timeout=_LOCK_SECONDS, thread_local=False)
    try:
        # Where the file system has no flock, the library uses a file that names its holder.
        with warnings.catch_warnings(action="ignore"):
            lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is using {folder}. Wait for it to end, or name another folder. If it "
            f"was killed on another machine, delete {lock.lock_file}."
        ) from None
    # A new name for the run tells any jobs that outlived a killed one to stop.
    os.environ[RUN_VARIABLE] = uuid.uuid4().hex
    (folder / RUN_FILE).write_text(os.environ[RUN_VARIABLE])
    for name in (*names, STATE_FOLDER):
        for partial in [*folder.glob(f".partial-*-{name}"), *folder.glob(f"{name}/**/.partial-*")]:
            if partial.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
            else:
                partial.unlink(missing_ok=True)
    return lock


def withdraw_stale(folder: Path, deliverables: Iterable[str], pending_jobs: Iterable[Any]) -> None:
    """Remove the results that are out of date now, in case the run stops before replacing them."""
    current, record = set(map(str, deliverables)), folder / STATE_FOLDER / "deliverables.json"
    pending = {str(output) for job in pending_jobs for output in job.output}
    earlier = read_json(record) if record.exists() else []
    # A model that has left the config is still the user's to keep.
    stale = {name for name in earlier if name not in current and not name.startswith("models/")}
    stale |= current & pending
    # The report shows them all, even when this run's target stops short of it.
    for name in stale | ({"report.html", "report_files"} & current if current & pending else set()):
        if (folder / name).is_dir():
            shutil.rmtree(folder / name)
        (folder / name).unlink(missing_ok=True)
    write_json(record, sorted(current))

"""What a run shows in the terminal: progress, the cause of a failure, or what would run and why."""

import logging
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from equisurv.studies.workflow import reasons
from equisurv.studies.workflow.stage import ERRORS

LOGGER_NAME = "equisurv"
_plain_console = partial(Console, markup=False, highlight=False, soft_wrap=True, emoji=False)
_LOG_LINES = 12
_NO_MESSAGE = "It left no message: it was killed, or the disk is full."


class Terminal:
    """Follows a run through Snakemake's logger interface. `-- --verbose` adds the whole log."""

    def __init__(self, out: Path) -> None:
        self.out, self.is_dry = out, False
        self.console, self.errors = _plain_console(), _plain_console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
        self.progress = Progress(
            *columns, console=self.console, transient=True, refresh_per_second=2
        )
        self.task = self.progress.add_task("", total=None)
        self._shown_twentieths = 0
        self._jobs: dict[int, str] = {}
        # Ctrl-C reaches jobs and the run at once, so a job's end is judged only when the run ends.
        self._failed_jobs: dict[int, str] = {}
        self._other_errors: list[str] = []
        self._is_interrupted = False

    def __enter__(self) -> Self:
        _register(self)
        self._handler = signal.getsignal(signal.SIGINT)
        if self._handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)
        return self

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        raise KeyboardInterrupt

    def __exit__(self, *error: object) -> None:
        signal.signal(signal.SIGINT, self._handler)
        if self.progress.live.is_started:
            self.progress.stop()

    def handle(self, record: Any) -> None:
        event = getattr(record, "event", None)
        if event == LogEvent.JOB_INFO and record.output:
            self._show_job(record.jobid, " ".join([record.rule_name, *record.wildcards.values()]))
        elif event == LogEvent.PROGRESS:
            self._show_progress(record.done, record.total)
        elif event == LogEvent.JOB_ERROR:
            self._failed_jobs[record.jobid] = self._failure(record)
        elif event == LogEvent.JOB_FINISHED:
            self._failed_jobs.pop(record.job_id, None)  # a retry worked
        elif record.levelno >= logging.ERROR:
            self._other_errors.append(record.getMessage())

    def finish(self, succeeded: bool, result: str) -> None:
        if not succeeded:
            # Where a job failed, the other errors only repeat that, with its whole command.
            failures = list(self._failed_jobs.values()) or self._other_errors
            for failure in ["Interrupted."] if self._is_interrupted else failures:
                self.errors.print(failure)
            self.errors.print("The run stopped. The same command continues from where it stopped.")
        elif self.is_dry:
            why = reasons.by_job_number() if self._jobs else {}
            for number, job in self._jobs.items():
                self.console.print(f"{job}: {why[number]}")
            steps = f"Steps that would run: {len(self._jobs)}."
            self.console.print(steps if self._jobs else "Nothing to do.")
        elif (self.out / result).exists():
            state = "Done" if self._jobs else "Nothing to do"
            self.console.print(f"{state}. See {self.out / result}")

    def _show_job(self, number: int, job: str) -> None:
        self._jobs[number] = job
        self.progress.update(self.task, description=job)
        if self.console.is_terminal and not self.is_dry and not self.progress.live.is_started:
            self.progress.start()

    def _show_progress(self, done: int, total: int) -> None:
        self.progress.update(self.task, completed=done, total=total)
        if not self.console.is_terminal and 20 * done // total > self._shown_twentieths:
            self._shown_twentieths = 20 * done // total
            self.console.print(f"{done} of {total} steps done")

    def _failure(self, record: Any) -> str:
        """The step's own message, and what a scheduler says, which is also added to its log."""
        log, *scheduler_logs = (self.out / name for name in record.log if name)
        causes = [self._own_message(log)]
        if record.rule_msg:
            causes.append(f"The scheduler says: {record.rule_msg.splitlines()[0]}")
            with suppress(OSError):
                log.parent.mkdir(parents=True, exist_ok=True)
                with log.open("a") as stream:
                    print(record.rule_msg, file=stream)
        lines = [
            f"The step {record.rule_name} failed.",
            *(list(filter(None, causes)) or [_NO_MESSAGE]),
        ]
        return "\n".join(
            lines + [f"Its log: {path}" for path in (log, *scheduler_logs) if path.is_file()]
        )

    def _own_message(self, log: Path) -> str:
        text = log.read_text(errors="replace").strip() if log.is_file() else ""
        record = self.out / ERRORS / text.rpartition(f"{ERRORS}/")[2][:100]
        text = record.read_text().strip() if str(ERRORS) in text and record.is_file() else text
        _, marker, message = text.rpartition("\nError: ")
        return marker.lstrip() + message if marker else "\n".join(text.splitlines()[-_LOG_LINES:])


def _register(terminal: Terminal) -> None:
    """As a logger plugin. It is not installed as one, since it serves this process alone."""

    class LogHandler(LogHandlerBase):
        has_filter = has_formatter = True
        writes_to_file = needs_rulegraph = False

        @property
        def writes_to_stream(self) -> bool:
            return not self.common_settings.verbose

        def emit(self, record: logging.LogRecord) -> None:
            terminal.handle(record)

    plugin = ModuleType(f"snakemake_logger_plugin_{LOGGER_NAME}")
    vars(plugin)["LogHandler"] = LogHandler
    LoggerPluginRegistry().register_plugin(plugin.__name__, plugin)

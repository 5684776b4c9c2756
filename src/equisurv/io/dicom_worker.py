"""Rendering DICOM files in reusable subprocesses, since GDCM aborts on some damaged files.

`multiprocessing` would import the user's main script again, and its pools do not report which task
killed a worker.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

# A workflow job loads the package by its path, so it may be absent from `sys.path`.
_BOOTSTRAP = """
import sys
from importlib.util import module_from_spec, spec_from_file_location

spec = spec_from_file_location("equisurv", sys.argv[1])
sys.path[:] = sys.argv[2:]
sys.modules["equisurv"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["equisurv"])

from equisurv.io.dicom_worker import serve_requests

serve_requests()
"""
_PACKAGE_INIT = Path(__file__).parents[1] / "__init__.py"
_TIMEOUT_CPU_SECONDS = 300


class WorkerExitError(RuntimeError):
    """The worker process ended before it responded."""


class DicomWorker:
    """A subprocess that renders one file at a time, and exits when its parent does."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, _PACKAGE_INIT, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert self.process.stdin and self.process.stdout
        self._requests = self.process.stdin
        self._responses = self.process.stdout
        # Start-up hooks may print before the worker's own first line.
        if not any(line.endswith(b"ready\n") for line in self._responses):
            self.close()
            raise ImportError("The DICOM worker process failed to start. Its error is on stderr.")

    def request_image(self, path: Path) -> np.ndarray | Exception:
        """Return the image or the worker's exception. After any raise, the worker is closed."""
        try:
            pickle.dump(path.absolute(), self._requests)
            self._requests.flush()
            return pickle.load(self._responses)
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            self.close()
            status = self.process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise WorkerExitError(
                f"its decoder crashed ({cause}). The pixel data is damaged, or does not match the "
                "header"
            ) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._responses.close()
        with suppress(BrokenPipeError):
            self._requests.close()


# By process ID, since a forked child must not use its parent's pipes.
_idle_workers: dict[int, SimpleQueue[DicomWorker]] = {}


def render_in_worker(path: Path) -> np.ndarray:
    """Return `render_dicom(path)` from an idle or new worker. This is thread-safe.

    Raises WorkerExitError if the file crashes the worker, and ValueError if it is invalid.
    """
    idle_workers = _idle_workers.setdefault(os.getpid(), SimpleQueue())
    try:
        worker = idle_workers.get_nowait()
        response = worker.request_image(path)
    except Empty, WorkerExitError:
        # An earlier file or a signal may have ended a reused worker, so only a new one decides.
        worker = DicomWorker()
        response = worker.request_image(path)
    idle_workers.put(worker)
    if isinstance(response, Exception):
        raise response
    return response


@atexit.register
def close_idle_workers() -> None:
    idle_workers = _idle_workers.pop(os.getpid(), SimpleQueue())
    while not idle_workers.empty():
        idle_workers.get().close()


def serve_requests() -> None:
    """Run the worker: read pickled paths from stdin, and write pickled responses to stdout."""
    import resource

    from equisurv.io.dicom_display import render_dicom

    print("ready", flush=True)
    requests = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # The libraries' messages quote headers, and a core dump would hold the whole file.
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, sys.stdout.fileno())
    os.dup2(null_descriptor, sys.stderr.fileno())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while requests.peek():
        path = pickle.load(requests)
        signal.setitimer(signal.ITIMER_PROF, _TIMEOUT_CPU_SECONDS)  # SIGPROF ends the process
        response: np.ndarray | Exception
        try:
            response = render_dicom(path)
        except MemoryError as error:
            response = MemoryError(str(error))
        except Exception as error:  # a library's own exception may not survive pickling
            response = ValueError(str(error) or type(error).__name__)
        pickle.dump(response, responses)
        responses.flush()

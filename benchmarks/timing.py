"""Timing one piece of work beside its baseline."""

import ctypes
import gc
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float  # the rise in the process's peak resident memory
    result: Any = None


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    ours: Run
    theirs: Run
    target: float
    agreement: str

    def record(self) -> dict[str, Any]:
        return {
            "work": self.work,
            "baseline": self.baseline,
            "ratio": round(self.theirs.seconds / self.ours.seconds, 1),
            "target": self.target,
            "seconds": float(f"{self.ours.seconds:.3g}"),
            "baseline_seconds": float(f"{self.theirs.seconds:.3g}"),
            "megabytes": round(self.ours.megabytes),
            "baseline_megabytes": round(self.theirs.megabytes),
            "agreement": self.agreement,
        }


def timed(work: Callable[[], Any], repeats: int = 1, enough_seconds: float = math.inf) -> Run:
    """The shortest of several runs, which stop once one has taken `enough_seconds`.

    Keep that above the time that numba takes to compile on first use. Measuring memory needs Linux.
    """
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, runs = _peak(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        runs.append(time.perf_counter() - start)
        if runs[-1] > enough_seconds:
            break
    return Run(min(runs), _peak() - before, result)


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

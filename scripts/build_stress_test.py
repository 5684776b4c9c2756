"""Build a cohort with shifted rows."""

from pathlib import Path

from equisurv.datasets.stress import STRESS_TESTS
from equisurv.io.cohort_files import save_cohort


def main(*, cohort: Path, name: str) -> None:
    save_cohort(STRESS_TESTS[name](), cohort)

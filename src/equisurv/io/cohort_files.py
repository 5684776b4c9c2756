"""A cohort as one Parquet file, between the steps of a study."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd
from pydantic import TypeAdapter

from equisurv.core.cohort import Cohort, Origin
from equisurv.core.outcome import Outcome
from equisurv.io.files import atomic


def save_cohort(cohort: Cohort, path: Path) -> None:
    parts = {
        "x:": cohort.covariates,
        "group:": cohort.protected,
        "extra:": cohort.extras,
        "outcome:": pd.DataFrame(asdict(cohort.outcome)),
    }
    frames = [part.add_prefix(key) for key, part in parts.items() if part.size]
    frame = pd.concat([part.reset_index(drop=True) for part in frames], axis=1)
    frame.attrs = asdict(cohort.about)
    with atomic(path) as partial:
        frame.to_parquet(partial, index=False)


def load_cohort(path: Path) -> Cohort:
    frame = pd.read_parquet(path)
    about, frame.attrs = TypeAdapter(Origin).validate_python(frame.attrs), {}

    def part(prefix: str) -> pd.DataFrame:
        names = [name for name in frame.columns if name.startswith(prefix)]
        return frame[names].rename(columns=lambda name: name.removeprefix(prefix))

    outcome = Outcome(*(values.to_numpy() for _, values in part("outcome:").items()))
    return Cohort(part("x:"), outcome, part("group:"), about, part("extra:"))

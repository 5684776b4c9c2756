"""Measure one model's test predictions."""

from pathlib import Path
from typing import Any

from equisurv.core.designs import NET_RISK
from equisurv.io.files import write_json
from equisurv.studies.prediction_files import HeldOut, load_held_out
from equisurv.studies.split_disclosure import measure_splits


def main(*, splits: Path, predictions: Path, metrics: Path, **options: Any) -> None:
    samples: dict[tuple[str, str, str], list[HeldOut]] = {}
    for fit in load_held_out([predictions], [splits]):
        samples.setdefault((fit.split.cohort, fit.split.setting, fit.model), []).append(fit)
    records = []
    for (cohort, setting, model), fits in samples.items():
        known = {"cohort": cohort, "setting": setting, "model": model}
        known |= {"risk_is": NET_RISK} if fits[0].split.is_net_risk else {}
        records += [known | record for record in measure_splits(fits, **options)]
    write_json(metrics, records)

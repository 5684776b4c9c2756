"""Compare the kinds of target under censoring that depends on the covariates."""

from pathlib import Path
from typing import Any

from equisurv.io.csv_output import write_csv
from equisurv.models.spec import ModelSpec
from equisurv.studies.trade_off.dependent_censoring import measure_bias


def main(*, bias: Path, spec: dict[str, Any], **options: Any) -> None:
    write_csv(bias, measure_bias(ModelSpec(**spec), **options), float_format="%.6g")

"""Draw one of the paper's figures."""

from pathlib import Path

import pandas as pd

from equisurv.reporting.paper_figures import draw
from equisurv.reporting.style import save_figure


def main(*, data: Path, png: Path, pdf: Path, number: str, is_trial: bool) -> None:
    texts = {"level": str, "time_unit": str, "majority": str}
    table = pd.read_parquet(data) if number == "3" else pd.read_csv(data, dtype=texts)
    save_figure(draw(number, table), [png, pdf], is_trial)

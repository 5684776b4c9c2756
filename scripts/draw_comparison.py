"""Draw a study's models by accuracy and fairness."""

from pathlib import Path

import pandas as pd

from equisurv.reporting.study_figures import plot_accuracy_and_fairness
from equisurv.reporting.style import save_figure


def main(*, metrics: Path, figure: list[Path], is_trial: bool) -> None:
    save_figure(plot_accuracy_and_fairness(pd.read_parquet(metrics)), figure, is_trial)

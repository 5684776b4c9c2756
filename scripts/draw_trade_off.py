"""Draw the trade-off study's figures."""

from pathlib import Path

import pandas as pd

from equisurv.reporting.classifier_figure import plot_classifiers
from equisurv.reporting.style import save_figure
from equisurv.reporting.trade_off_figures import plot_frontier, plot_ranks
from equisurv.studies.workflow.stage import shared_out


def main(
    *,
    frontier: Path,
    ranks: Path | None,
    frontier_figures: list[Path],
    rank_figure: list[Path],
    classifiers: Path | None,
    classifier_figure: list[Path],
    cohorts: list[str],
    is_trial: bool,
) -> None:
    table = pd.read_csv(frontier, dtype={"cohort": str}).drop(columns="risk_is", errors="ignore")
    for name, paths in zip(cohorts, shared_out(frontier_figures, len(cohorts)), strict=True):
        save_figure(plot_frontier(table, name), paths, is_trial)
    if classifiers:
        save_figure(plot_classifiers(pd.read_csv(classifiers)), classifier_figure, is_trial)
    if ranks:
        save_figure(plot_ranks(pd.read_csv(ranks)), rank_figure, is_trial)

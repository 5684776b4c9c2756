"""Draw the figures of a study on a user's cohort."""

from pathlib import Path

import numpy as np
import pandas as pd

from equisurv.auditing.curve_tables import follow_up_curves
from equisurv.auditing.families import build_audit_families
from equisurv.core.designs import NET_RISK
from equisurv.io.cohort_files import load_cohort
from equisurv.models.saving import open_model
from equisurv.reporting.additive_figures import MOST_BARS, plot_importances, plot_shapes
from equisurv.reporting.cox_report import plot_hazard_ratios, shown_causes
from equisurv.reporting.curve_interpolation import interpolate_follow_up
from equisurv.reporting.follow_up_figure import plot_follow_up
from equisurv.reporting.style import save_figure
from equisurv.stats.intervals import Multipliers
from equisurv.studies.workflow.stage import shared_out


def main(
    *,
    cohort: Path,
    explained: list[Path],
    cox: Path | None,
    follow_up: list[Path],
    shapes: list[Path],
    importances: list[Path],
    hazard_ratios: list[Path],
    horizons: list[float],
    is_trial: bool,
) -> None:
    rows = load_cohort(cohort)
    attributes, ids = rows.about.grouped_by, rows.patients.ids
    multipliers = Multipliers(np.arange(len(rows)) if ids is None else ids)
    designs = [*rows.outcome.designs, *([NET_RISK] if rows.about.is_net_risk else [])]
    followed = attributes if follow_up else []
    families = build_audit_families(rows).families if followed else []
    margins = [family for family in families if family.attributes <= 1]
    all_curves = interpolate_follow_up(follow_up_curves(rows, margins, multipliers, horizons))
    for attribute, paths in zip(followed, shared_out(follow_up, len(followed)), strict=True):
        curves = all_curves[all_curves["attribute"] == attribute]
        save_figure(
            plot_follow_up(curves, horizons, rows.about.time_unit, designs), paths, is_trial
        )
    if cox:
        model = open_model(cox.parent)
        save_figure(plot_hazard_ratios(model, shown_causes(model)), hazard_ratios, is_trial)
    saved = [open_model(path.parent) for path in explained]
    for model, paths in zip(saved, shared_out(importances, len(saved)), strict=True):
        sizes, scale = pd.DataFrame(model.importances), model.predictor.spec.term_scale
        save_figure(plot_importances(sizes, scale), paths, is_trial)
    additive = [model for model in saved if model.shapes is not None]
    for model, paths in zip(additive, shared_out(shapes, len(additive)), strict=True):
        sizes = pd.DataFrame(model.importances).drop(index=[model.schema.image], errors="ignore")
        shown = list(sizes.mean(axis=1).nlargest(MOST_BARS).index)
        scale = model.predictor.spec.term_scale
        save_figure(plot_shapes(pd.DataFrame(model.shapes), shown, scale), paths, is_trial)

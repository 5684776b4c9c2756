"""Write the tables of a study on a user's cohort."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from equisurv.io.cohort_files import load_cohort
from equisurv.io.csv_output import marked_as_net, write_csv
from equisurv.io.files import write_json
from equisurv.models.bending import bending_cautions
from equisurv.models.saving import open_model
from equisurv.models.super_learner import member_shares
from equisurv.reporting.cox_report import cox_tables
from equisurv.reporting.study_tables import study_tables, term_tables


def main(
    *,
    cohort: Path,
    metrics: Path,
    explained: list[Path],
    cox: Path | None,
    text: Path,
    models: list[Path],
    groups: list[Path],
    settings: list[Path],
    hazard_ratios: list[Path],
    baseline_risk: list[Path],
    shapes: Path | None,
    importances: Path | None,
    names: list[str],
    is_trial: bool,
) -> None:
    """`explained` are the descriptions of the saved models with importances, called `names`."""
    about = load_cohort(cohort).about

    def marked(table: pd.DataFrame) -> pd.DataFrame:
        return marked_as_net(table) if about.is_net_risk else table

    tables = study_tables(pd.read_parquet(metrics), is_trial, about.risk_cautions)
    if cox:
        for name, table in cox_tables(open_model(cox.parent)).items():
            caption = " ".join([table.caption, *about.risk_cautions])
            tables[name] = replace(table, caption=caption).marked(is_trial)
    paths = {"models": models, "groups": groups, "settings": settings}
    paths |= {"hazard_ratios": hazard_ratios, "baseline_risk": baseline_risk}
    for name, table in tables.items():
        replace(table, numbers=marked(table.numbers)).save(*paths[name])
    saved = {name: open_model(path.parent) for name, path in zip(names, explained, strict=True)}
    terms = {name: term_tables(model) for name, model in saved.items()}
    for place, path in enumerate((shapes, importances)):
        if path:
            parts = {name: both[place] for name, both in terms.items() if len(both[place])}
            of_all = pd.concat(parts or {"": pd.DataFrame()}, names=["model"]).reset_index("model")
            write_csv(path, marked(of_all), float_format="%.6g")
    described = {
        name: {
            "scale": model.predictor.spec.term_scale,
            "is_exact": model.predictor.spec.is_exact,
            "shares": member_shares(model.predictor) if "shares" in model.predictor.weights else {},
            "cautions": bending_cautions(model.predictor.spec, model.about.get("bending")),
        }
        for name, model in saved.items()
    }
    write_json(
        text, {name: table.to_json() for name, table in tables.items()} | {"explained": described}
    )

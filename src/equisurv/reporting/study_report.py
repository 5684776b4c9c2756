"""The report of a study on a user's cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.auditing.audit_result import Audit
from equisurv.core.cohort import Cohort
from equisurv.core.names import in_order
from equisurv.models.spec import ModelSpec
from equisurv.reporting import overview, tripod
from equisurv.reporting.audit_report import report_view
from equisurv.reporting.labels import OWN_VARIANT, trial_note
from equisurv.reporting.page import write_page
from equisurv.reporting.provenance import missing_summary, provenance_content
from equisurv.reporting.sample_size_statement import describe_sample_size
from equisurv.reporting.study_tables import recommendation_table, underdiagnosis_table


def write_report(
    path: Path,
    files: Path,
    cohort: Cohort,
    tables: Mapping[str, Any],
    audit: Audit,
    recommendation: Mapping[str, Any],
    missing: pd.DataFrame,
    provenance: Mapping[str, Any],
    figures: Mapping[str, bytes],
    trade_off: Mapping[str, Any] | None,
) -> None:
    config = provenance["config"]
    write_page(
        path,
        "study.html",
        files,
        is_net_risk=cohort.about.is_net_risk,
        described={name: _in_words(ModelSpec(**spec)) for name, spec in config["models"].items()},
        folds=round(1 / config["split"]["test"]),
        trial=trial_note(config["quick"]),
        about=cohort.about,
        headline=overview.headline(cohort),
        sample_size=describe_sample_size(cohort, config.get("r_squared")),
        recommendation=recommendation,
        evidence=recommendation_table(recommendation),
        covariates=overview.covariate_table(cohort),
        groups=overview.group_table(cohort),
        gaps=overview.missing_table(cohort),
        tables=tables,
        figures=figures,
        models=in_order(config["models"]),
        view=report_view(audit, [tripod.DEVELOPMENT]),
        trade_off=trade_off,
        variant="" if cohort.outcome.is_label else OWN_VARIANT,
        is_label=cohort.outcome.is_label,
        encoder=config.get("encoder"),
        underdiagnosis=underdiagnosis_table(audit) if cohort.outcome.is_label else None,
        missing=missing_summary(missing),
        provenance=provenance_content(provenance),
    )


def _in_words(spec: ModelSpec) -> str:
    regression = "logistic regression" if spec.loss == "logistic" else "Cox regression"
    kinds = {
        "linear": f"{regression} with linear terms",
        "spline": f"{regression} with penalised splines",
        "additive": "a neural additive model",
        "mlp": "a dense neural network",
        "combined": "an ensemble of dense and additive neural networks",
        "stacked": "a stack of spline Cox models, neural networks and a forest, weighted by their "
        "cross-validated Brier score",
    }
    tuned = ", trained together with the image encoder" if spec.fine_tune else ""
    return kinds[spec.network] + (" with a fairness penalty" if spec.penalty else "") + tuned

"""A linear model as a paper reports it: its ratios, their checks, and the baseline risk.

A logistic model's odds ratios take the place of hazard ratios.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError, listing
from equisurv.core.rounding import significant
from equisurv.models.cox_uncertainty import FEWEST_FOR_ROBUST, check_has_intervals, risk_intervals
from equisurv.models.encoding import Categorical, Embedded, Numeric
from equisurv.models.fitted_model import FittedModel
from equisurv.models.regressions import FREE, HELD
from equisurv.models.separation import describe_separation
from equisurv.stats.intervals import Z

CAUSES = ("event", "competing")


def ratio_name(model: FittedModel) -> str:
    return "odds" if model.predictor.spec.loss == "logistic" else "hazard"


def log_hazard_ratios(model: FittedModel, cause: int) -> pd.Series:
    """For one unit of a number, or a level against the first. NaN where it is undetermined."""
    names = [each.name for each in model.encoder.contrasts()]
    ratios = pd.Series(_contrasts(model) @ model.predictor.coefficients[:, cause], names)
    if model.predictor.spec.loss == "logistic":
        ratios = -ratios  # its coefficients are for having no event
    return ratios.mask(ratios.index.isin(_undetermined(model, cause)))


def hazard_ratios(model: FittedModel, cause: int) -> pd.DataFrame:
    """With Wald's intervals and tests, and each covariate's test of proportional hazards."""
    check_has_intervals(model.predictor)
    assert model.predictor.covariance is not None
    contrasts, ratios = _contrasts(model), log_hazard_ratios(model, cause)
    size = contrasts.shape[1]
    variances = ((contrasts @ model.predictor.covariance[cause, :size, :size]) * contrasts).sum(1)
    errors = pd.Series(np.sqrt(variances.clip(min=0)), ratios.index).mask(ratios.isna())
    terms = describe_terms(model)
    with np.errstate(over="ignore"):
        columns = {
            "hazard_ratio": np.exp(ratios),
            "lower": np.exp(ratios - Z * errors),
            "upper": np.exp(ratios + Z * errors),
            "p_value": 2 * ndtr(-(ratios / errors).abs()),
            "log_hazard_ratio": ratios,
            "standard_error": errors,
            "proportional_hazards_p": terms["covariate"].map(
                proportional_hazards(model, cause)["p_value"]
            ),
            "reference": terms["reference"],
        }
    return pd.DataFrame(columns).rename_axis("term")


def proportional_hazards(model: FittedModel, cause: int) -> pd.DataFrame:
    check_has_intervals(model.predictor)
    columns = ["covariate", "chi_square", "df", "p_value"]
    return pd.DataFrame(model.about["proportional_hazards"][cause], columns=columns).set_index(
        "covariate"
    )


def describe_terms(model: FittedModel) -> pd.DataFrame:
    """Each term's covariate, its value in the reference patient, and a round step of its size."""
    encoder, rows = model.encoder, {}
    owner = np.repeat(encoder.owners, encoder.widths)
    for contrast in encoder.contrasts():
        column, step = encoder.columns[owner[contrast.column]], np.nan
        if isinstance(column, Categorical):
            reference = column.levels[0]
        elif isinstance(column, Numeric) and contrast.name == column.name:
            reference = f"{column.fill:.10g}"
            step = 1.0 if 0.05 < column.scale < 1.5 else float(significant(column.scale, 1))
        else:
            reference = "known"
        rows[contrast.name] = column.name, reference, step
    return pd.DataFrame.from_dict(rows, "index", columns=["covariate", "reference", "step"])


def baseline_risk(model: FittedModel) -> pd.DataFrame:
    """The risk of the patient with every `reference` value, by each horizon."""
    check_has_intervals(model.predictor)
    columns, predictor = model.encoder.columns, model.predictor
    values = {
        each.name: [each.levels[0] if isinstance(each, Categorical) else each.fill]
        for each in columns
        if not isinstance(each, Embedded)
    }
    x = model.encoder.encode(pd.DataFrame(values))
    lower, upper = risk_intervals(predictor, x)[0]
    found = {"risk": 1 - predictor.survival(x)[0], "lower": lower, "upper": upper}
    return pd.DataFrame(found, pd.Index(predictor.horizons, name="horizon"))


def table_cautions(model: FittedModel, cause: int) -> list[str]:
    ridge = model.predictor.weights.get("ridge")
    if _has_fixed_coefficients(model, cause):
        return [
            f"Fewer than {model.schema.min_group} patients had the competing event, so its hazard "
            "was fitted without covariates."
        ]
    found = []
    if undetermined := _undetermined(model, cause):
        found.append(
            f"The data cannot determine these coefficients: {listing(undetermined, 20)}. Their "
            "columns are collinear, or their estimates are infinite."
        )
        separated = model.about.get("separated")
        if separated is None:
            found.append("Risks at a level with no event are too extreme. Fit the model again.")
        elif separated[cause]:
            found.append(describe_separation(separated[cause], cause, model.predictor.spec))
    if ridge is not None and not model.predictor.spec.ridge and FREE not in ridge[:, cause]:
        found.append(
            "There are too few events to estimate these coefficients freely, so a ridge holds "
            "them. Use fewer covariates, or a spline model."
        )
    if model.about.get("is_robust") and model.about["has_few_events"][cause]:
        found.append(
            f"Under {FEWEST_FOR_ROBUST} patients or clusters had this event, so robust intervals "
            "are likely to be too narrow."
        )
    return found


def find_cause(model: FittedModel, cause: str) -> int:
    known = CAUSES[: model.predictor.causes]
    if cause not in known:
        raise InputError(f"This model has no cause {cause!r}. It has {listing(known)}.")
    return known.index(cause)


def _has_fixed_coefficients(model: FittedModel, cause: int) -> bool:
    ridge = model.predictor.weights.get("ridge")
    return ridge is not None and bool((ridge[:, cause] == HELD).all())


def _undetermined(model: FittedModel, cause: int) -> list[str]:
    if _has_fixed_coefficients(model, cause):
        return [contrast.name for contrast in model.encoder.contrasts()]
    found = model.about.get(("undetermined", "competing_undetermined")[cause], [])
    ridge = model.predictor.weights.get("ridge")
    if ridge is None or FREE not in ridge[:, cause]:
        return found
    is_penalized = (ridge > FREE) & (ridge < HELD)
    is_penalized |= model.predictor.weights.get("is_separated", False)
    held = [term.name for term in model.encoder.contrasts() if is_penalized[term.column, cause]]
    return list(dict.fromkeys([*found, *held]))


def _contrasts(model: FittedModel) -> Floats:
    """What turns the coefficients into log hazard ratios."""
    contrasts = model.encoder.contrasts()
    matrix = np.zeros((len(contrasts), sum(model.encoder.widths)))
    for row, contrast in zip(matrix, contrasts, strict=True):
        row[contrast.column] = 1 / contrast.scale
        if contrast.reference is not None:
            row[contrast.reference] = -1
    return matrix

"""Name the covariates whose maximum likelihood estimate is infinite, and warn about them.

This is called separation in logistic regression, and monotone likelihood in Cox regression.
"""

import numpy as np

from equisurv.core.arrays import Bools, Floats
from equisurv.core.cohort import Cohort
from equisurv.core.errors import listing
from equisurv.core.outcome import Outcome
from equisurv.models.encoding import Encoder
from equisurv.models.linear_regression import detect_separation
from equisurv.models.presets import COX, LOGISTIC
from equisurv.models.spec import ModelSpec

_OUTCOME_NAMES = ("the event", "the competing event")


def find_separated_covariates(
    encoder: Encoder, x: Floats, outcome: Outcome, min_group: int, is_separated: Bools | None = None
) -> list[list[str]]:
    """Return, for each cause, the covariates that have an infinite maximum likelihood estimate.

    Args:
        encoder: The encoder of `x`. An image's embedding is not tested.
        x: The encoded rows, with shape (rows, columns).
        outcome: The rows' outcome.
        min_group: A cause with fewer events gets an empty list.
        is_separated: Flags with shape (columns, causes), if a linear fit has computed them.
    """
    owners = np.repeat(encoder.owners, encoder.widths)
    widths = encoder.widths
    if encoder.image:
        x = np.delete(x, encoder.image_columns, axis=1)
        owners = np.delete(owners, encoder.image_columns)
        del widths[len(encoder.columns) - 1]
    spec = LOGISTIC if outcome.is_label else COX
    names_by_cause = []
    for cause in range(1, 2 + outcome.has_competing):
        if not widths or (outcome.cause == cause).sum() < min_group:
            flags = np.zeros(len(owners), dtype=bool)
        elif is_separated is None:
            flags = detect_separation(spec, x, outcome, widths, cause)
        else:
            flags = is_separated[:, cause - 1]
        names_by_cause.append([encoder.names[index] for index in np.unique(owners[flags])])
    return names_by_cause


def describe_separation(names: list[str], cause_index: int, spec: ModelSpec | None = None) -> str:
    """Return the warning about the covariates `names`. Without `spec` it covers a whole study."""
    if spec is None:
        remedy = "Linear models use Firth's penalty for them, and spline models shrink them."
    elif spec.network == "spline":
        remedy = "The spline model's penalty shrinks these effects."
    elif spec.solver == "newton" and spec.ridge is None:
        remedy = "The model was fitted with Firth's penalty."
    else:
        remedy = "Only the model's own penalty limits these effects, so its risks may be extreme."
    return (
        f"The effects of these covariates on {_OUTCOME_NAMES[cause_index]} have no finite maximum "
        f"likelihood estimate: {listing(names, 20)}. They separate the outcomes, as when no "
        f"patient at one level had it. {remedy} Risks at such a level are imprecise."
    )


def list_separation_warnings(
    names_by_cause: list[list[str]], spec: ModelSpec | None = None
) -> list[str]:
    """Return a warning for each cause that has names, as from `find_separated_covariates`."""
    return [
        describe_separation(names, cause_index, spec)
        for cause_index, names in enumerate(names_by_cause)
        if names
    ]


def list_separation_notes(cohort: Cohort) -> list[str]:
    """Return the notes of a study on covariates that separate the outcomes of `cohort`."""
    if not cohort.covariates.size:
        return []
    encoder = Encoder.fit(cohort.covariates, schema=cohort.about.schema)
    x = encoder.encode(cohort.covariates)
    return list_separation_warnings(
        find_separated_covariates(encoder, x, cohort.outcome, cohort.patients.min_group)
    )

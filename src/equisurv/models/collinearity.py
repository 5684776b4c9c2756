"""Which coefficients the data cannot determine."""

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats
from equisurv.core.cohort import Cohort
from equisurv.core.errors import listing
from equisurv.models.encoding import Encoder

# Past this variance inflation, a coefficient is set by the ridge and by rounding.
MOST_INFLATION = 1000
_CHUNK_ROWS = 20_000


def is_collinear(encoder: Encoder, x: Floats) -> pd.Series:
    """For each coefficient, whether other columns of the encoded rows `x` nearly repeat its own."""
    contrasts = encoder.contrasts()
    columns = [contrast.column for contrast in contrasts]
    centre, products = x.mean(axis=0, dtype=float)[columns], np.zeros((len(columns),) * 2)
    for start in range(0, len(x), _CHUNK_ROWS):
        block = x[start : start + _CHUNK_ROWS, columns] - centre
        products += block.T @ block
    spreads = np.sqrt(products.diagonal())
    is_constant = spreads < 1e-6
    spreads = np.where(is_constant, 1, spreads)
    correlations = products / np.outer(spreads, spreads) + 1e-10 * np.eye(len(columns))
    inflation = np.linalg.inv(correlations).diagonal()
    return pd.Series(is_constant | (inflation > MOST_INFLATION), [each.name for each in contrasts])


def is_without_events(encoder: Encoder, x: Floats, event: Bools) -> pd.Series:
    """For each coefficient, whether it is infinite because one of its sides has no event."""
    found = {}
    for contrast in encoder.contrasts():
        values = x[:, contrast.column]
        among_events = values[event]
        if contrast.reference is None:
            is_level = among_events.min() == among_events.max()
            found[contrast.name] = is_level and among_events[0] in (values.min(), values.max())
        else:
            found[contrast.name] = min(among_events.max(), x[event, contrast.reference].max()) < 1
    return pd.Series(found, dtype=bool)


def repeating_note(cohort: Cohort) -> list[str]:
    """A note on covariates whose separate effects no model can tell apart."""
    if not cohort.covariates.size:
        return []
    rows = np.random.default_rng(0).permutation(len(cohort))[:_CHUNK_ROWS]
    sample = cohort.covariates.iloc[rows]
    encoder = Encoder.fit(sample, schema=cohort.about.schema)
    if sum(encoder.widths) >= len(rows):
        return [
            "There are more covariates and categories than rows, so no effect can be told apart."
        ]
    x = encoder.encode(sample)
    varies = [x[:, each.column].min() < x[:, each.column].max() for each in encoder.contrasts()]
    found = is_collinear(encoder, x) & np.array(varies, dtype=bool)
    if not found.any():
        return []
    return [
        f"These repeat each other, so their separate effects cannot be determined: "
        f"{listing(found.index[found], 20)}. Their combined effect is estimated; to read "
        "effects, --drop the copies."
    ]

"""An additive model's shape functions and importances, in the covariates' own units."""

from itertools import accumulate

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats, Ints
from equisurv.core.disclosure import Patients
from equisurv.core.groups import MISSING_LABEL
from equisurv.core.rounding import significant
from equisurv.io.usual_range import shared_range
from equisurv.models.encoding import Categorical, Embedded, Encoder, Numeric
from equisurv.models.predictor import Predictor, by_owner

GRID_POINTS = 40
FEW_POINTS = 10
SHOWN_PERCENTILES = (1, 99)
_SHUFFLED_ROWS = 8000


def shape_functions(
    model: Predictor, encoder: Encoder, x: Floats, patients: Patients
) -> pd.DataFrame:
    """Each covariate's term, along a grid or at each level.

    `x` holds encoded rows. A numeric covariate fills `value`, and a categorical one `level`; so
    does the last point of a number whose missing values are modelled. `lower` and `upper` are the
    model's `bands`, and `share` is the share of the rows near the point, from a count that is
    rounded to a multiple of `min_group`.
    """
    blocks = np.split(x, list(accumulate(encoder.widths))[:-1], axis=1)
    indicators = dict(zip(encoder.indicated, blocks[len(encoder.columns) :], strict=True))
    grids, flags = [], []
    for place, (column, block) in enumerate(zip(encoder.columns, blocks, strict=False)):
        if isinstance(column, Embedded):  # it has no scale to walk along
            grids.append((block[:1], pd.DataFrame({"covariate": pd.Series(dtype="str")})))
            continue
        if isinstance(column, Categorical):
            grids.append(_levels(column, block, patients))
            continue
        is_missing = indicators[place][:, 0] > 0 if place in indicators else np.zeros(len(x), bool)
        points, described = _numbers(column, block[~is_missing, 0], patients.take(~is_missing))
        described["share"] *= 1 - is_missing.mean()
        if place in indicators:
            missing = {"covariate": column.name, "level": MISSING_LABEL, "share": is_missing.mean()}
            described = pd.concat([described, pd.DataFrame([missing])], ignore_index=True)
            points = np.vstack([points, (column.fill - column.centre) / column.scale])
            flags.append(np.arange(len(points))[:, None] == len(points) - 1)
        grids.append((points, described))
    # The networks are independent, so one batch can walk along every grid at once.
    walks = [points for points, _ in grids] + flags
    longest = max(map(len, walks))
    batch = np.hstack([np.resize(points, (longest, points.shape[1])) for points in walks])
    bands = model.bands(batch.astype(np.float32), encoder.owners)
    frames = []
    for index, (_, described) in enumerate(grids):
        for step, horizon in enumerate(model.horizons):
            middle, lower, upper = bands[:, : len(described), index, step]
            band = {"contribution": middle, "lower": lower, "upper": upper}
            frames.append(described.assign(horizon=horizon, **band))
    order = ["covariate", "horizon", "value", "level", "contribution", "lower", "upper", "share"]
    return pd.concat(frames, ignore_index=True).reindex(columns=order).astype({"level": "str"})


def importances(model: Predictor, encoder: Encoder, x: Floats) -> pd.DataFrame:
    """Each covariate's mean absolute contribution on the rows `x`, at each horizon."""
    chunks = np.array_split(x, -(-len(x) // 5000))
    terms = (by_owner(model.contributions(chunk), encoder.owners) for chunk in chunks)
    totals = sum(np.abs(each).sum(axis=0) for each in terms)
    return pd.DataFrame(totals / len(x), pd.Index(encoder.names, name="covariate"), model.horizons)


def shuffled_importances(model: Predictor, encoder: Encoder, x: Floats) -> pd.DataFrame:
    """The mean absolute change in risk when a row takes another's value of a covariate.

    `x` are rows in a random order.
    """
    names, owner = encoder.names, np.repeat(encoder.owners, encoder.widths)
    rows = x[: int(np.clip(_SHUFFLED_ROWS // len(names), 20, 500))]
    risk, donors, changes = model.survival(rows), np.roll(rows, 1, axis=0), []
    for covariates in np.array_split(np.arange(len(names)), len(names) * rows.size // 10**7 + 1):
        shuffled = np.where(owner == covariates[:, None, None], donors, rows)
        moved = model.survival(shuffled.reshape(-1, x.shape[1])).reshape(-1, *risk.shape)
        changes.append(np.abs(moved - risk).mean(axis=1))
    return pd.DataFrame(np.vstack(changes), pd.Index(names, name="covariate"), model.horizons)


def _levels(column: Categorical, block: Floats, patients: Patients) -> tuple[Floats, pd.DataFrame]:
    """Encoded points, and what they stand for."""
    is_level = block == 1
    shown = np.flatnonzero([patients.suffice(rows) for rows in is_level.T])
    shares = patients.round_counts(is_level.sum(axis=0)[shown]) / len(block)
    described = {"level": np.array(column.levels)[shown], "share": shares}
    return np.eye(column.width)[shown], pd.DataFrame({"covariate": column.name, **described})


def _numbers(column: Numeric, encoded: Floats, patients: Patients) -> tuple[Floats, pd.DataFrame]:
    """Likewise for a number. A point is a value that enough patients share, or a round number."""
    values = encoded.astype(float)
    points, slots = np.unique(values, return_inverse=True)
    is_shared = patients.suffice_by(slots)
    if len(points) <= FEW_POINTS and is_shared.any():
        points = points[is_shared]
        shares = patients.round_counts(np.bincount(slots)[is_shared]) / len(values)
    else:
        points, is_shown = _grid(column, values, points, patients)
        nearest = np.searchsorted((points[1:] + points[:-1]) / 2, values[is_shown])
        shares = _spread_counts(nearest, len(points), patients.take(is_shown)) / len(values)
    # Rounding undoes the noise of single precision.
    original = significant(points * column.scale + column.centre, 6, scale=column.scale)
    described = {"covariate": column.name, "value": original, "share": shares}
    return points[:, None], pd.DataFrame(described)


def _grid(
    column: Numeric, values: Floats, distinct: Floats, patients: Patients
) -> tuple[Floats, np.ndarray]:
    """Evenly spaced points, and which rows lie among them."""
    low, high = np.percentile(values, SHOWN_PERCENTILES, method="nearest")
    low, high = np.clip([low, high], *shared_range(values, patients))
    is_shown = (values >= low) & (values <= high)
    shown = distinct[(distinct >= low) & (distinct <= high)]
    step = np.diff(shown).min(initial=np.inf)
    # Whole numbers, such as ages, would make a comb of a histogram on any other grid.
    is_coarse = high - low <= 2 * GRID_POINTS * step
    if patients.min_group == 1:
        return (shown if is_coarse else np.linspace(low, high, GRID_POINTS)), is_shown
    spacing = step if is_coarse and len(shown) > 1 else ((high - low) or 1) / GRID_POINTS
    spacing = float(significant(spacing * column.scale, 1))
    first, last = np.round((np.array([low, high]) * column.scale + column.centre) / spacing)
    return (np.arange(first, last + 1) * spacing - column.centre) / column.scale, is_shown


def _spread_counts(nearest: Ints, points: int, patients: Patients) -> Floats:
    """The rows at each point. Neighbours with too few patients share theirs evenly."""
    counts = np.bincount(nearest, minlength=points).astype(float)
    if patients.min_group == 1:
        return counts
    runs, run, start = np.zeros(points, dtype=int), 0, 0
    for point in range(points):
        runs[point] = run
        is_enough = counts[start : point + 1].sum() >= patients.min_group
        if is_enough and patients.ids is not None:  # the rows may be those of fewer patients
            is_enough = patients.suffice((nearest >= start) & (nearest <= point))
        if is_enough:
            run, start = run + 1, point + 1
    runs = runs.clip(max=max(run - 1, 0))  # what is left over joins the last full run
    return (patients.round_counts(np.bincount(runs, counts)) / np.bincount(runs))[runs]

"""Finding covariates that give the outcome away."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Floats
from equisurv.core.outcome import Outcome

MIN_ROWS = 30
SAMPLE_ROWS = 20_000
_CLOCK_ROWS = 200
_BINS = 20
_LATER_NAME = re.compile(
    r"death|died|dead|recur|relaps|progress|discharg|follow.?up|outcome|(^|[\W_])(cause|los)($|[\W_])"
    r"|time$|vital.?stat"
)


def sounds_later(name: str) -> bool:
    """Whether the name hints at something known only after baseline."""
    return bool(_LATER_NAME.search(name.lower()))


def find_leak(values: pd.Series, outcome: Outcome) -> str | None:
    """How the column gives the outcome away, if it does."""
    if len(values) < MIN_ROWS:
        return None
    rows = _sample(len(values))
    is_numeric, time = pd.api.types.is_numeric_dtype(values), outcome.time[rows]
    events = {"the event": outcome.event[rows]}
    if outcome.has_competing:
        events |= {
            "a competing event": outcome.competing[rows],
            "an event": ~outcome.censored[rows],
        }
    if is_numeric:
        numbers = values.to_numpy(float, na_value=np.nan)[rows]
        for length in [time, *([time - outcome.entry[rows]] if outcome.has_late_entry else [])]:
            if found := _follows_time(numbers, length, events["the event"]):
                return found
        count = _counter(numbers)
    else:
        codes = pd.factorize(values.iloc[rows])[0] + 1
        count = partial(np.bincount, codes)
    sizes = count(np.ones(len(rows), dtype=bool))
    verdicts = (_follows_event(sizes, count(event), what) for what, event in events.items())
    return next(filter(None, verdicts), None)


def _counter(numbers: Floats) -> Callable[[Bools], np.ndarray]:
    """Counts rows by their value, or its twentieth if there are many. The missing come last."""
    ordered = np.sort(numbers[~np.isnan(numbers)])
    tops = ordered[np.diff(ordered, append=np.inf) > 0]
    if len(tops) > _BINS:
        tops = np.unique(ordered[np.arange(1, _BINS + 1) * (len(ordered) - 1) // _BINS])
        tops = tops[tops > ordered[0]]

    def count(rows: Bools) -> np.ndarray:
        own = np.sort(numbers.compress(rows))
        return np.diff(np.searchsorted(own, tops, "right"), prepend=0, append=len(own))

    return count


def find_clocks(columns: Mapping[str, pd.Series], time: Floats) -> list[tuple[str, str]]:
    """Pairs of a start and an end, such as day numbers or ages, whose difference is the time."""
    rows = _sample(len(time))[:_CLOCK_ROWS]
    sampled = {
        name: values.to_numpy(float)[rows]
        for name, values in columns.items()
        if pd.api.types.is_numeric_dtype(values)
    }
    names = [name for name, own in sampled.items() if len(set(own)) > 20 and np.isfinite(own).all()]
    if len(names) < 2 or len(np.unique(time[rows])) < 5:
        return []
    values, elapsed = np.array([sampled[name] for name in names]), time[rows] - time[rows].mean()
    values -= values.mean(axis=1, keepdims=True)
    products, along = values @ values.T, values @ elapsed / np.linalg.norm(elapsed)
    # For each pair: the squared length of their difference, and its part along the time.
    lengths = products.diagonal() + products.diagonal()[:, None] - 2 * products
    parts = along - along[:, None]
    is_clock = (parts > 0) & (parts**2 > 0.98 * lengths) & (lengths > 1e-9 * products.diagonal())
    return [(names[start], names[end]) for start, end in np.argwhere(is_clock)]


@lru_cache(maxsize=1)
def _sample(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:SAMPLE_ROWS]


def _follows_time(values: Floats, time: Floats, event: Bools) -> str | None:
    known = np.isfinite(values)
    for rows, among in ((known, "rows"), (known & event, "rows with an event")):
        own, times = values.compress(rows), time.compress(rows)
        if len(own) < MIN_ROWS:
            continue
        equal, by_chance = np.mean(own == times), np.mean(own[1:] == times[:-1])
        is_equal = equal > 0.2 + 2 * by_chance
        # The rows are in a random order, so the first few rule out nearly every column.
        if not is_equal and abs(_rank_correlation(own[:_CLOCK_ROWS], times[:_CLOCK_ROWS])) < 0.7:
            continue
        if min(len(np.unique(own)), len(np.unique(times))) < 5:
            continue
        if is_equal:
            return f"it equals the time in {equal:.0%} of the {among}"
        correlation = _rank_correlation(own, times)
        if abs(correlation) > 0.97:
            return f"its rank correlation with the time is {correlation:.2f} in the {among}"
    return None


def _rank_correlation(first: Floats, second: Floats) -> float:
    """NaN if either never varies."""
    ranks = []
    for values in (first, second):
        ordered = np.sort(values)
        doubled = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        ranks.append(doubled - doubled.mean())
    lengths = float(np.sqrt((ranks[0] @ ranks[0]) * (ranks[1] @ ranks[1])))
    return float(ranks[0] @ ranks[1]) / lengths if lengths else np.nan


def _follows_event(sizes: np.ndarray, events: np.ndarray, what: str) -> str | None:
    """From the rows, and the events, that have each value."""
    rows, count = sizes.sum(), events.sum()
    if min(count, rows - count) < 10:
        return None
    errors = np.minimum(events, sizes - events).sum()
    if len(sizes) <= rows / 5 and errors <= 0.05 * min(count, rows - count):
        return f"it tells who had {what} in {1 - errors / rows:.0%} of rows"
    certain = sizes[events == sizes].max(initial=0)
    if certain >= 0.2 * count and certain * np.log(count / rows) < np.log(1e-20):
        return f"all who share one of its values had {what}"
    return None

"""Which rows share a model of censoring. This is the one policy for groups that are seen little."""

import numpy as np

from equisurv.core.arrays import Bools, Floats, Ints, crossed_codes, lowest_quantiles, rows_by_code
from equisurv.core.outcome import Outcome, Status

FOLLOWED_FOR_OWN_WEIGHTS = 10
MOST_LOST_FOR_EACH_FOLLOWED = 10
AT_RISK_TO_BE_SEEN = 5
MOST_MISSED_ERRORS = 0.5  # standard errors of a share of one half
# How many bands of risk there may be, from so many rows followed to the horizon.
BANDS_FROM = {60: 2, 90: 3, 120: 4, 150: 5, 3000: 10, 30_000: 20}
LEFT_OUT = -1


def censoring_strata(attributes: Ints, status: Status, is_unseen: Bools) -> Ints:
    """Each row's stratum, or LEFT_OUT.

    A stratum is a combination of the attributes. One with under ten rows followed to the horizon
    shares the model of the best followed. But a group or combination in which each of those rows
    would stand for over ten others is left out: other groups say nothing of its later course.
    """
    cells, is_left_out = crossed_codes(attributes), is_unseen.copy()

    def counts(codes: Ints) -> list[np.ndarray]:
        sides = (status.is_followed + np.int8(2) * status.is_lost) * ~is_left_out
        found = np.bincount(3 * codes + sides, minlength=3 * codes.max() + 3)
        return [found[1::3], found[2::3]]

    for codes in (*attributes.T, cells):
        followed, lost = counts(codes)
        is_short = lost > MOST_LOST_FOR_EACH_FOLLOWED * (followed + 1)
        is_left_out |= (is_short & (followed < FOLLOWED_FOR_OWN_WEIGHTS))[codes]
    if is_left_out.all():
        return np.where(is_unseen, LEFT_OUT, 0)
    followed, lost = counts(cells)
    has_gaps = np.bincount(cells, ~status.is_case & ~status.is_control) > 0
    is_thin = (followed < FOLLOWED_FOR_OWN_WEIGHTS) & has_gaps
    strata = np.where(is_thin, followed.argmax(), np.arange(len(followed)))[cells]
    return np.where(is_left_out, LEFT_OUT, strata)


def merge_follow_up_strata(outcome: Outcome, horizon: float, codes: Ints) -> list[Ints]:
    """Return the rows of each stratum, merging neighbours until each is seen from start to end.

    Args:
        outcome: The follow-up of one group.
        horizon: The time to which rows should be followed.
        codes: Each row's stratum, from 0 for the best followed. Shape (rows,).
    """
    if not codes.any():
        return [np.arange(len(outcome))]
    is_usable = outcome.at(horizon).is_followed & (outcome.entry == 0)
    merged_codes = np.zeros(codes.max() + 1, dtype=int)
    part_count = 0
    pending_count = 0
    usable_counts = np.bincount(codes[is_usable], minlength=len(merged_codes))
    for code in reversed(range(len(merged_codes))):
        merged_codes[code] = part_count
        pending_count += usable_counts[code]
        if pending_count >= FOLLOWED_FOR_OWN_WEIGHTS:
            part_count += 1
            pending_count = 0
    return rows_by_code(merged_codes.clip(max=max(part_count - 1, 0))[codes])


def risk_bands(outcome: Outcome, horizon: float, terms: Floats) -> list[Ints]:
    """The rows in as many equal bands of the first term as are each seen from start to end.

    Each band has its own baseline and slopes, so censoring need not be proportional across them.
    """
    is_followed = outcome.at(horizon).is_followed
    is_early = outcome.entry <= (np.quantile(outcome.entry, 0.05) if outcome.has_late_entry else 0)
    allowed = [count for fewest, count in BANDS_FROM.items() if is_followed.sum() >= fewest]
    for count in reversed(allowed) if len(terms) else ():
        score, shares = terms[0], np.arange(1, count) / count
        edges = lowest_quantiles(score, shares, outcome.weight)
        bands = [rows for rows in rows_by_code(np.searchsorted(edges, score)) if len(rows)]
        fewest = min(min(is_followed[rows].sum(), is_early[rows].sum()) for rows in bands)
        if fewest >= FOLLOWED_FOR_OWN_WEIGHTS:
            return bands
    return [np.arange(len(outcome))]


def unseen_at_start(outcome: Outcome, attributes: Ints, horizon: float) -> Bools:
    """The rows of groups, and combinations of groups, that enter too late."""
    is_unseen = np.zeros(len(outcome), dtype=bool)
    for codes in (*attributes.T, crossed_codes(attributes)) if outcome.has_late_entry else ():
        for rows in rows_by_code(codes):
            is_unseen[rows] |= enters_too_late(outcome.take(rows), outcome, horizon)
    return is_unseen


def enters_too_late(group: Outcome, everyone: Outcome, horizon: float) -> bool:
    """Whether a group's early events are missed, and not by chance.

    Judging by everyone, so much risk passes before five of the group are at risk that leaving it
    out would move the group's estimate by over half a standard error.
    """
    if len(group) < FOLLOWED_FOR_OWN_WEIGHTS or not group.has_late_entry:
        return False
    entries = np.sort(group.entry[unbroken_rows(group, horizon)])
    start = min(float(entries[:AT_RISK_TO_BE_SEEN].max()), horizon)
    missed = 1 - everyone.risk_table.survival.at(start) if start else 0
    return bool(missed > MOST_MISSED_ERRORS * 0.5 / np.sqrt(len(group)))


def unbroken_rows(outcome: Outcome, horizon: float) -> Bools:
    """The rows since the last time before the horizon at which an entrant found nobody at risk."""
    if not outcome.has_late_entry:
        return np.ones(len(outcome), dtype=bool)
    order = np.argsort(outcome.entry)
    entries, reach = outcome.entry[order], np.maximum.accumulate(outcome.time[order])
    is_restart = (entries[1:] >= reach[:-1]) & (entries[1:] < horizon)
    return outcome.entry >= entries[1:][is_restart].max(initial=0)

"""The paper's six censoring settings (its section 4.4), all changes to one sample of events."""

from dataclasses import replace

import numpy as np

from equisurv.core.arrays import Ints
from equisurv.core.cohort import Cohort
from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome


def apply_setting(
    cohort: Cohort,
    setting: str,
    *,
    events: int,
    added: int,
    induced: int,
    seed: int,
    shorten: bool = False,
) -> Cohort:
    """Draw `events` uncensored rows from each group, and change the groups that `setting` names.

    `increment_*` adds `added` rows that really are censored. `induced_*` turns `induced` events
    into censorings, and with `shorten` also cuts their times by a uniform random share.
    """
    refuse_designs(cohort)
    change, _, whom = setting.partition("_")
    groups, majority = cohort.groups, cohort.majority
    kept, flipped = [], list[int]()
    for code, name in enumerate(groups.cat.categories):
        # A stream for each group keeps its sample the same in every setting.
        rng = np.random.default_rng([seed, code])
        is_member = (groups == name).to_numpy()
        is_changed = whom in ("all", "majority" if name == majority else "minority")
        sample = _draw(rng, is_member & cohort.event, events, f"events in group '{name}'")
        kept.append(sample)
        if is_changed and change == "increment":
            kept.append(_draw(rng, is_member & ~cohort.event, added, f"censored rows in '{name}'"))
        if is_changed and change == "induced":
            flipped.extend(sample[:induced])
    time, event = cohort.time.copy(), cohort.event.copy()
    event[flipped] = False
    if shorten:
        time[flipped] *= np.random.default_rng(seed).random(len(flipped))
    return replace(cohort, outcome=Outcome.of(time, event)).take(np.sort(np.concatenate(kept)))


def refuse_designs(cohort: Cohort) -> None:
    if designs := cohort.outcome.designs:
        raise InputError(f"The paper's censoring settings are not defined with {designs[0]}.")


def _draw(rng: np.random.Generator, eligible: np.ndarray, count: int, what: str) -> Ints:
    if eligible.sum() < count:
        raise InputError(
            f"The censoring settings need {count:,} {what}, and there are {eligible.sum():,}. "
            "Lower the cohort's `censoring` sizes in the config."
        )
    return rng.permutation(np.flatnonzero(eligible))[:count]

"""Columns that suggest competing risks, delayed entry or sampling weights which nobody named.

Each of these, if overlooked, gives risks that look right and are not. So the user is asked.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from equisurv.core.arrays import Floats
from equisurv.core.designs import COMPETING_RISKS, DELAYED_ENTRY, SAMPLING_WEIGHTS
from equisurv.core.errors import InputError
from equisurv.core.groups import as_labels
from equisurv.core.outcome import Outcome
from equisurv.io.columns import as_codes
from equisurv.io.design_columns import words_for_death
from equisurv.io.outcome_columns import OutcomeColumns
from equisurv.io.spelling import TICKED, UNTICKED, fold, words_of
from equisurv.io.typist import Typist

_DEATH = re.compile(
    r"death|\b(died|dead|deceased|dth\w*|dod|cod|expired|mort(ality|stat)?|compet\w*|[nt]rm)(\b|\d)"
    r"|vital ?stat|^os( (status|event|ind\w*))?$"
)
_ALIVE = re.compile(r"\b(alive|living|survived)\b")
_NOT_OWN_DEATH = re.compile(
    r"fam|parent|mother|father|sibling|spouse|partner|donor|child|hist|born|alone|with"
    r"|\b(hx|fh|score|index|rate|pred\w*|prob\w*|expected)\b|(?<!competing )\brisk"
)
_CAUSE = re.compile(r"cause|\bcod\b")
_NO_CAUSE = re.compile(r"alive|living|censored|none|not dead|no\b|n/?a\b|0$")

_ENTERS = (
    r"entry\w*|enter(ed)?|enrol\w*|recruit\w*|trunc\w*|consent\w*|t?start\w*|left|t(ime)? ?(0|1|in)"
)
_OF_TIME = r"t|time|days?|weeks?|months?|y(ea)?rs?|date|dt|to|at|of|study|cohort|delay(ed)?"
_ENTRY = re.compile(rf"(({_OF_TIME}) ?)*({_ENTERS})( ?({_OF_TIME}|trunc\w*))*")
_AT_BASELINE = rf"{_OF_TIME}|{_ENTERS}|in|0|base\w*|bl|dx|diagnosis|inclusion"
_ENTRY_AGE = re.compile(rf"(({_AT_BASELINE}) ?)*age( ?({_AT_BASELINE}))*")
_CALENDAR_YEARS = (1900, 2100)

_WEIGHT = r"(w|wt|wgt|weight)s?"
_SAMPLED = r"(samp|pop|inv|prob)\w*|s|p|survey|svy|design|(case ?)?cohort|cc|per(son)?|ip[tcs]?"
_NHANES = r"wt(mec|int|saf|dr|fa)\w*"
_DESIGN_WEIGHT = re.compile(
    rf"(.* )?(({_SAMPLED}) ?{_WEIGHT}|{_WEIGHT} (samp\w*|survey|design)|{_NHANES})( .*)?"
)
_ANY_WEIGHT = re.compile(r"^w$|\bwts?\b|wt$|wgt|weight")
_OF_A_BODY = re.compile(
    r"loss|gain|change|birth|body|tumou?r|over|under|obes|\b(kg|lbs?|g|z|cat\w*|class|group|status)\b"
)
_SUBCOHORT = re.compile(r"sub ?co")
_HEAD_ROWS, _FEW_LEVELS = 1000, 12
_NEARLY_ALL = 0.95

_FOR_COMMANDS = {
    COMPETING_RISKS: "pass --competing-column '{name}', or --censor-other-causes for net risk",
    DELAYED_ENTRY: "pass --entry '{name}'",
    SAMPLING_WEIGHTS: "pass --sample-weight '{name}'",
}
_FOR_ESTIMATORS = {
    COMPETING_RISKS: "pass it to `equisurv.outcome` as competing",
    DELAYED_ENTRY: "pass it to `equisurv.outcome` as entry",
    SAMPLING_WEIGHTS: "pass it to `fit` as sample_weight",
}
_NAME_THE_VALUES = (
    "pass --competing-column '{name}' and --competing-value for each value that means such a "
    "death, or --censor-other-causes for net risk"
)
_ADD_DEATHS = "add a column with 1 for those deaths, and pass it as --competing-column"
_ADD_WEIGHTS = (
    "add a column with 1 for events and the inverse of the sampling fraction for other rows, and "
    "pass it as --sample-weight"
)


class Sign(NamedTuple):
    """`seems` follows the column's name in a sentence. `advice` replaces a command's usual one."""

    name: str
    design: str
    seems: str
    advice: str = ""


def find_signs(
    typist: Typist, outcome: Outcome, columns: OutcomeColumns, answered: Collection[str]
) -> list[Sign]:
    """Signs of the designs that are not `answered`, in the columns that are not the outcome's."""
    search, taken = _Search(typist, outcome, columns), {fold(name) for name in columns.names}
    finders = {SAMPLING_WEIGHTS: search.weights}
    if not columns.is_label:
        finders = {COMPETING_RISKS: search.deaths, DELAYED_ENTRY: search.entries, **finders}
    names = [name for name in dict.fromkeys(typist.sheet.names) if fold(name) not in taken]
    found = (
        find(name) for design, find in finders.items() if design not in answered for name in names
    )
    return list(filter(None, found))


def ask_about(signs: Collection[Sign], otherwise: str, *, for_estimators: bool = False) -> None:
    """Stop, if there are any. `otherwise` is how to say that {name} is something else."""
    questions = []
    for name, design, seems, advice in signs:
        advice = _FOR_ESTIMATORS[design] if for_estimators else advice or _FOR_COMMANDS[design]
        answers = f"If so, {advice}. If it is something else, {otherwise}.".format(name=name)
        questions.append(f"'{name}' {seems}. {answers}")
    if questions:
        raise InputError("\n".join(["Risks could be wrong without an answer to this.", *questions]))


@dataclass(frozen=True)
class _Search:
    typist: Typist
    outcome: Outcome
    columns: OutcomeColumns

    def deaths(self, name: str) -> Sign | None:
        words = words_of(name)
        is_named = _DEATH.search(words) or _ALIVE.search(words)
        if _NOT_OWN_DEATH.search(words) or not (is_named or self._speaks_of_death(name)):
            return None
        is_dead, advice = self._dead(self._values(name), words)
        if not (is_dead.to_numpy() & self.outcome.censored).any():
            return None
        seems = "seems to mark deaths in rows without the event, which compete with it"
        return Sign(name, COMPETING_RISKS, seems, advice)

    def entries(self, name: str) -> Sign | None:
        words, time = words_of(name), self.outcome.time
        is_age = bool(_ENTRY_AGE.fullmatch(words))
        if not (is_age or _ENTRY.fullmatch(words)):
            return None
        entry = self._on_time_scale(name)
        if entry is None or len(np.unique(entry)) < 3 or not ((entry > 0) & (entry < time)).any():
            return None
        is_within = (entry <= time).mean() >= _NEARLY_ALL
        if is_age:
            # An age is below any long time. It is an entry only if the time is an age too.
            by_chance = (np.searchsorted(np.sort(time), entry) / len(time)).mean()
            is_bound = by_chance > 0.02 and (entry > time).mean() < by_chance / 20
            is_within &= is_bound or "age" in words_of(self.columns.time or "").split()
        seems = "seems to be the time at which rows came under observation"
        return Sign(name, DELAYED_ENTRY, seems) if is_within else None

    def weights(self, name: str) -> Sign | None:
        words = words_of(name)
        if _SUBCOHORT.search(words):
            is_outside = as_labels(self._values(name)).map(fold).isin(UNTICKED).to_numpy()
            seems = "seems to mark a case-cohort sample, as all rows outside it have the event"
            is_sample = is_outside.any() and self.outcome.event[is_outside].all()
            return Sign(name, SAMPLING_WEIGHTS, seems, _ADD_WEIGHTS) if is_sample else None
        is_named = _DESIGN_WEIGHT.fullmatch(words)
        if not is_named and (_OF_A_BODY.search(words) or not _ANY_WEIGHT.search(words)):
            return None
        values = self._values(name).dropna()
        if not pd.api.types.is_numeric_dtype(values) or values.nunique() < 2 or values.min() < 0:
            return None
        if is_named or (values.min() > 0 and not _is_body_weight(values)):
            return Sign(name, SAMPLING_WEIGHTS, "seems to hold sampling weights")
        return None

    def _speaks_of_death(self, name: str) -> bool:
        sheet = self.typist.sheet
        head = sheet.cells.iloc[:_HEAD_ROWS, sheet.names.index(name)]
        texts = list(sheet.labels.get(name, {}).values())
        if not pd.api.types.is_numeric_dtype(head):
            texts += list(head.astype("str").dropna().unique())
        return len(texts) <= _FEW_LEVELS and bool(words_for_death(texts))

    def _dead(self, values: pd.Series, words: str) -> tuple[pd.Series, str]:
        """The rows that the column marks as dead, and any advice beyond the usual."""
        if values.dtype.kind == "M":
            return values.notna(), "" if self.columns.end else _ADD_DEATHS
        labels = as_labels(values)
        levels = list(labels.cat.categories)
        if dead := words_for_death(levels):
            return labels.isin(dead), "" if len(dead) == 1 else _NAME_THE_VALUES
        if {fold(level) for level in levels} <= TICKED | UNTICKED:
            is_reversed = _ALIVE.search(words)
            dead = [each for each in levels if fold(each) in (UNTICKED if is_reversed else TICKED)]
            return labels.isin(dead), _NAME_THE_VALUES if is_reversed else ""
        if _CAUSE.search(words) or len(levels) in (2, 3):
            causes = [level for level in levels if not _NO_CAUSE.match(fold(level))]
            return labels.isin(causes), _NAME_THE_VALUES
        return values.notna() & values.hasnans, _ADD_DEATHS  # such as a time to death

    def _on_time_scale(self, name: str) -> Floats | None:
        values = self._values(name)
        if values.dtype.kind == "M" and self.columns.start:
            start = self.typist.as_found(self.typist.sheet.name(self.columns.start))
            return ((values - start) / pd.Timedelta(days=1)).fillna(0).to_numpy()
        if (
            not pd.api.types.is_numeric_dtype(values)
            or values.dropna().between(*_CALENDAR_YEARS).all()
        ):
            return None
        return values.fillna(0).to_numpy(float)

    def _values(self, name: str) -> pd.Series:
        """A column that nobody asked for must not stop the work, or add a note, by being messy."""
        sheet = self.typist.sheet
        notes = list(sheet.notes)
        try:
            return as_codes(self.typist, name)
        except InputError:
            return pd.Series(np.nan, sheet.cells.index)
        finally:
            sheet.notes[:] = notes


def _is_body_weight(values: pd.Series) -> bool:
    """In kilograms, pounds or grams: many values, none of them tiny or many times the median."""
    low, middle, high = np.quantile(values, [0.02, 0.5, 0.98])
    return values.nunique() > 10 and low > 1.5 and high < 4 * middle and middle < 5000

"""A SEER*Stat case listing: death from the cancer, in four groups by race."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome
from equisurv.io.columns import read_time
from equisurv.io.loading import load_sheet
from equisurv.io.missing_codes import find_codes
from equisurv.io.numbers import FEW_VALUES, split_units
from equisurv.io.seer_codes import CENSORED
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import examples, fold, matcher
from equisurv.io.typist import Typist, texts_of

MONTHS = "Survival months"
CAUSE = "SEER cause-specific death classification"
AGE = "Age recode with single ages"
RACE = "Race and origin recode"
RACES = {
    "Non-Hispanic White": "white",
    "Non-Hispanic Black": "black",
    "Non-Hispanic Asian or Pacific Islander": "asian",
    "Hispanic (All Races)": "hispanic",
}
DEAD = "Dead (attributable to this cancer dx)"
NO_CAUSE = "Dead (missing/unknown COD)"

_BOUND = r"^([\d.]+)\+? [a-z/ ]*or (greater|more|larger|less|smaller).*$"
_IDENTIFIES_OR_FOLLOWS = re.compile(
    r"patient id|record number|sequence number|survival|vital status|\bcod\b|death|follow.?up"
    r"|\(calculated\)|total number of .* tumors"
)


@dataclass(frozen=True)
class SeerExport:
    """The rows that are kept. Times are in months, and `others` name the further covariates.

    `left_out` counts each row once, under its first reason.
    """

    typist: Typist
    age: pd.Series
    race: pd.Series
    others: list[str]
    outcome: Outcome
    left_out: dict[str, int]


def read_seer_export(path: Path | str) -> SeerExport:
    """Read an export with labels. Identifiers and what is known only later are left out."""
    sheet = load_sheet(path)
    typist = Typist(sheet)
    months, cause, age, race = (_variable(sheet, start) for start in (MONTHS, CAUSE, AGE, RACE))
    causes = _labels(typist, cause, [DEAD, CENSORED, NO_CAUSE])
    races, ages = _labels(typist, race, list(RACES)), typist.as_numbers(age)
    reasons = {
        "other or unknown race": races.isna(),
        "unknown survival months": typist.as_numbers(months).isna(),
        "unknown cause of death": causes == NO_CAUSE,
        "no cause-specific classification": causes.isna(),
        "unknown age": ages.isna(),
    }
    kept, left_out = pd.Series(True, sheet.cells.index), {}
    for reason, applies in reasons.items():
        left_out[reason], kept = int((kept & applies).sum()), kept & ~applies
    for name in (name for name in sheet.names if fold(name) == "patient id"):
        # One patient must not fall on both sides of a split.
        identifiers = typist.as_text(name).where(kept)
        is_repeat = identifiers.duplicated() & identifiers.notna()
        left_out["a later record of the same patient"] = int(is_repeat.sum())
        kept &= ~is_repeat
    if not kept.any():
        raise InputError(f"No row of {sheet.source} has a known race, age, time and cause.")
    sheet.cells = sheet.cells[kept]
    others = [name for name in dict.fromkeys(sheet.names) if name not in (months, cause, age, race)]
    for name in [name for name in others if _IDENTIFIES_OR_FOLLOWS.search(fold(name))]:
        sheet.note(f"Left out '{name}': it identifies the patient, or is known only later.")
        others.remove(name)
    for name in others:
        _declare_special_values(typist, name)
    sheet.missing_values[months] = [""]  # 99 months is a time like any other
    groups = races[kept].map(RACES).astype(pd.CategoricalDtype(list(RACES.values())))
    outcome = Outcome.of(read_time(typist, months), (causes[kept] == DEAD).to_numpy())
    counts = {reason: count for reason, count in left_out.items() if count}
    return SeerExport(typist, ages[kept], groups, others, outcome, counts)


def _variable(sheet: Sheet, start: str) -> str:
    """The shortest name that begins so: 'Survival months' and not 'Survival months flag'."""
    matches = [name for name in sheet.names if fold(name).startswith(fold(start))]
    if not matches:
        raise InputError(
            f"{sheet.source} has no variable '{start}'. Add it to the case listing, and keep the "
            ".dic file beside an export that has no row of names."
        )
    return min(matches, key=len)


def _labels(typist: Typist, name: str, expected: list[str]) -> pd.Series:
    """Each row's label among those expected, or else missing."""
    texts, match = texts_of(typist.cells(name)), matcher(expected)
    found = texts.map({text: match(text) for text in texts.unique()})
    if found.isna().all():
        raise InputError(
            f"'{name}' holds {examples(texts)}, not labels such as '{expected[0]}'. "
            "Export the case listing with variables formatted as labels."
        )
    return found


def _declare_special_values(typist: Typist, name: str) -> None:
    """SEER gives a measurement's special values as words or as codes. Neither is a slip."""
    sheet, texts = typist.sheet, texts_of(typist.cells(name))
    if name in sheet.coded:
        return
    bounded = texts.str.replace(_BOUND, r"\1", regex=True)
    if bounded.str.fullmatch(r"[\d.]+").mean() > max(texts.str.fullmatch(r"[\d.]+").mean(), 0.1):
        sheet.note(f"In '{name}', read values such as '98 or greater' as their bound.")
        sheet.cells.isetitem(sheet.names.index(name), texts := bounded)
    distinct = texts.drop_duplicates()
    numbers = pd.to_numeric(split_units(distinct.str.lower())[0], errors="coerce")
    special = sheet.missing_values.setdefault(name, [])
    found, words = numbers.dropna(), distinct[numbers.isna()]
    if len(found) > len(words) and (len(found) > FEW_VALUES or (found % 1).any()):
        special += words.tolist()
    elif len(found) > FEW_VALUES:
        sheet.coded.add(name)
    values = typist.as_found(name)
    if pd.api.types.is_numeric_dtype(values):
        special += [f"{code:.10g}" for code in find_codes(values)]

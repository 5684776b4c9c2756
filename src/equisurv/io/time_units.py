"""The unit of a table's times, and times in words."""

import re

from equisurv.core.errors import InputError, suggestion
from equisurv.core.schema import Schema
from equisurv.io.spelling import words_of

DAYS_IN = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
AGE = "age"  # in years
_SPELLINGS = {
    "hours": r"h|hrs?|hours?",
    "days": r"d|days?",
    "weeks": r"w|wks?|weeks?",
    "months": r"m|mos?|mths?|months?",
    "years": r"y|yrs?|years?",
}
_SAME_TIME = 0.03  # a year of 360 days, or a month of 30
_WHOLE_YEAR = 0.002
_RISK_NAME = re.compile(r"(net )?(risk|surv(ival)?|prob(ability)?|pred(icted)?|cif|cuminc)")
_CALENDAR_YEARS = range(1950, 2100)


def unit_named(text: str) -> str | None:
    """'days' for 'd', 'Day' and the like."""
    word = words_of(text)
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, word)), None)


def check_time_unit(text: str) -> str:
    if unit := unit_named(text):
        return unit
    raise InputError(f"There is no unit of time '{text}'. {suggestion(text, DAYS_IN)}")


def time_unit(schema: Schema) -> str:
    """As declared, or as the time column's name says; failing both, that name."""
    if schema.with_role("start"):
        return "days"
    for column in schema.with_role("time"):
        words = words_of(column.name).split()
        spelt = [
            re.sub(r".+(?=days$|months$|years?$)", "", word) for word in words if len(word) > 1
        ]
        unit = next(filter(None, map(unit_named, [column.unit or "", *spelt])), None)
        return AGE if AGE in words and unit in ("years", None) else unit or column.name
    return ""


def time_text(time: float, unit: str | None) -> str:
    """Such as '5 years' for 1826 days, 'age 70', or 'time 12' if the unit is not known."""
    if unit not in DAYS_IN:
        return f"{AGE if unit == AGE else 'time'} {time:,.6g}"
    years = time * DAYS_IN[unit] / DAYS_IN["years"]
    if abs(years - round(years)) < _WHOLE_YEAR * years and years < 100:
        time, unit = round(years), "years"
    return f"{time:,.6g} {unit.removesuffix('s') if time == 1 else unit}"


def time_axis(span: float, unit: str | None) -> tuple[float, str]:
    """What to divide times by on an axis of this length, and its label."""
    if unit not in DAYS_IN:
        is_plain = not unit or unit.lower() == "time"
        return 1.0, "Age" if unit == AGE else "Time" if is_plain else f"Time ({unit})"
    year = DAYS_IN["years"] / DAYS_IN[unit]
    return (year, "Years") if span >= 3 * year else (1.0, unit.capitalize())


def check_named_horizon(name: str, horizon: float, unit: str, origin: float, models: int) -> None:
    """Refuse a column such as risk_5y or survival_365 for a horizon other than its own.

    A bare number up to the count of `models` may number them, and one such as 2019 is a version.
    """
    text = words_of(re.sub(r"(?<=\d)\.(?=\d)", "point", name)).replace("point", ".")
    stated = [
        (float(number), unit_named(word))
        for number, word in re.findall(r"(?<![\d.])(\d+(?:\.\d+)?) ?([a-z]+)", text)
        if unit_named(word)
    ]
    bare = re.fullmatch(r"(.+) (\d+(?:\.\d+)?)", text)
    if not stated and bare and _RISK_NAME.fullmatch(bare[1]):
        number = float(bare[2])
        stated = [] if number <= models or number in _CALENDAR_YEARS else [(number, None)]
    own = [DAYS_IN[unit]] if unit in DAYS_IN else [365.25] if unit == AGE else DAYS_IN.values()
    lengths = [time * days for time in (horizon, horizon - origin) for days in own]
    for number, its_unit in stated[-1:]:
        meant = [number * DAYS_IN[each] for each in ([its_unit] if its_unit else DAYS_IN)]
        if not any(abs(one - other) <= _SAME_TIME * one for one in meant for other in lengths):
            named = time_text(number, its_unit)
            raise InputError(
                f"'{name}' is named for {named}, but is given for "
                f"the horizon of {time_text(horizon, unit)}. Give the columns in the order of "
                "their horizons, which are in the unit of --time. If the name misleads, rename it."
            )

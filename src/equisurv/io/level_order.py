"""The order in which a reader expects a text column's levels."""

import re

from equisurv.io.spelling import fold

_SCALES = (
    "none|no|absent|never, minimal|rarely, mild|former|ex|sometimes, moderate|often, "
    "severe|current|always, very severe|critical",
    "none, very low|lowest, low|lower, medium|mid|middle|intermediate|moderate|normal|average, "
    "high|higher|upper|elevated, very high|highest",
    "very poor, poor, fair, good, very good, excellent",
    "small, medium, large",
    "well, moderate|moderately, poor|poorly, undifferentiated",
    "underweight, normal|normal weight|healthy, overweight, obese",
    "infant, child, adolescent, young|young adult, adult|middle aged, old|older|elderly",
    "none, primary, secondary, tertiary",
    "localised|localized|local, regional, distant",
    "0, i, ii, iii, iv, v, vi, vii, viii, ix, x",
)
_STEPS = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("|")}
    for scale in _SCALES
]
_NUMBER = re.compile(r"(?:(?<![\w.%])-)?\d{1,18}(?:\.\d+)?")
_BELOW = re.compile(r"^(<|≤|under|below|less|up to)|or (less|under|younger)")
_ABOVE = re.compile(r"^(>|≥|over|above|more)|\+$|or (more|over|older)")
_UNSAID = re.compile(r"unknown|other|missing|not (known|stated|recorded)")


def in_natural_order(levels: list[str]) -> list[str]:
    """Bands by their bounds, words such as low and high by their scale, and the rest by name."""
    texts = {level: fold(level) for level in sorted(levels, key=_by_name)}
    said = {level: text for level, text in texts.items() if not _UNSAID.fullmatch(text)}
    keys = _band_keys(said) or _scale_keys(said)
    if len(keys) < 2:
        return list(texts)
    return [*sorted(keys, key=keys.__getitem__), *(level for level in texts if level not in keys)]


def _by_name(text: str) -> list[str | int]:
    """Puts 'site 2' before 'site 10'."""
    parts = re.split(r"(\d{1,18})", fold(text))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _band_keys(texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    """For levels such as '<=20', '20-50' and '>50'."""
    keys: dict[str, tuple[float, ...]] = {}
    for level, text in texts.items():
        number = _NUMBER.search(text)
        side = -1 if _BELOW.search(text) else 1 if _ABOVE.search(text) else 0
        if not number or (not side and text[: number.start()].strip(" ([")):
            return {}
        keys[level] = float(number[0]), side
    return keys


def _scale_keys(texts: dict[str, str]) -> dict[str, tuple[float, ...]]:
    """Words that all levels have, such as 'stage' or 'risk', do not count."""
    words = {level: re.findall(r"\w+", text) for level, text in texts.items()}
    common = set.intersection(*map(set, words.values())) if words else set()
    rests = {
        level: " ".join(word for word in own if word not in common) for level, own in words.items()
    }
    for steps in _STEPS:
        found = {
            level: steps.get(rest, steps.get(re.sub(r"(?<=[ivx])[a-d]\d?$", "", rest)))
            for level, rest in rests.items()
        }
        if None not in found.values():
            return {level: (step or 0,) for level, step in found.items()}
    return {}

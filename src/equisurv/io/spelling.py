"""Which spellings mean the same thing, and which mean that a value is missing."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping

import pandas as pd

from equisurv.core.errors import listing

MISSING = frozenset(
    {"", ".", "?", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "\\n", "missing"}
    | {"blank(s)", "#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
DASHES = frozenset({"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})
# In a column of words, each of these can be a real category.
MISSING_AMONG_NUMBERS = DASHES | {
    *("none", "unknown", "unk", "nd", "n/d", "nk", "not done", "not known", "not recorded"),
    *("not available", "not applicable", "not measured"),
}

# What a value label says of a code that is no measurement.
_MISSING_LABEL = re.compile(
    r"missing|(.*/ ?)?unknown|refus|declined|(don.?t|do not|did not) know|no (answer|data|response)"
    r"|not (known|done|recorded|available|measured|tested|stated|asked|assessed)|(dk|unk|nd)$"
)
_NOT_APPLICABLE = re.compile(r"not applicable|n/?a$")
TICKED = frozenset(
    {"1", "x", "y", "yes", "true", "checked", "ticked", "\u2713", "\u2714", "\u2611"}
)
UNTICKED = frozenset({"0", "n", "no", "false", "unchecked", "unticked", "\u2610"})

_GENOTYPE = re.compile(r"([a-z])\1", re.IGNORECASE)


def tidy(text: str) -> str:
    """`text` with single spaces, composed accents and no invisible padding."""
    visible = re.sub("[\0\ufeff\u200b]", "", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def fold(text: str) -> str:
    """What two spellings of one name share."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def words_of(name: str) -> str:
    """'patientID' and 'Patient_id' as 'patient id'."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", fold(spaced).replace("#", " no")).strip()


def category_key(text: str) -> str:
    """What two spellings of one category share."""
    return re.sub(r"(?<=\d)\.0+$|(?<=[^\W\d])\.$", "", fold(text))


def loosest_key(text: str) -> str:
    """Also the same for 1, 01, 1.0 and true, and whatever the spaces."""
    key = category_key(text)
    try:
        return repr(float({"true": "1", "false": "0"}.get(key, key.replace(",", "."))))
    except ValueError:
        return key.replace(" ", "")


def are_genotypes(texts: Collection[str]) -> bool:
    """Whether letter case carries meaning, as in AA, Aa and aa. In stages II and ii it does not."""
    return bool(texts) and all(_GENOTYPE.fullmatch(text) for text in texts)


def matcher(levels: Collection[str]) -> Callable[[str], str | None]:
    """A function that gives the level that a text spells, if any."""
    # A looser key is tried only where the stricter ones fail.
    keys = (tidy,) if are_genotypes(levels) else (tidy, category_key, loosest_key)
    lookups = [(key, {key(level): level for level in reversed(list(levels))}) for key in keys]

    def match(text: str) -> str | None:
        return next((found[key(text)] for key, found in lookups if key(text) in found), None)

    return match


def labelled_missing(labels: Mapping[str, str]) -> list[str]:
    """The codes whose labels say that nothing was measured. A zero that does not apply is zero."""
    return [
        code
        for code, text in labels.items()
        if _MISSING_LABEL.match(fold(text)) or (code != "0" and _NOT_APPLICABLE.match(fold(text)))
    ]


def counted(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def where(rows: pd.Index) -> str:
    """Such as '2 rows (5, 9)'."""
    rest = ", ..." if len(rows) > 5 else ""
    return f"{counted(len(rows))} ({listing(rows[:5])}{rest})"


def examples(values: pd.Series) -> str:
    """The first few distinct values, each with the first row that holds it."""
    first = values.drop_duplicates()
    shown = listing(f"'{str(value)[:40]}' (row {row})" for row, value in first.head(4).items())
    return shown + (f" and {len(first) - 4:,} more" if len(first) > 4 else "")

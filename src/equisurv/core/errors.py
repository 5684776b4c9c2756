"""Errors that a user can fix, and the pieces of their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Data, options or a config that cannot be used. The message says why, and what to do.

    Example:
        >>> import equisurv as es
        >>> es.pseudo_values([1, 2], [1, 1], [1], engine="r")
        Traceback (most recent call last):
        equisurv.core.errors.InputError: Unknown engine 'r'. The choices are native, prodlim.
    """


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def suggestion(word: str, choices: Iterable[object]) -> str:
    """A sentence naming the nearest valid choice, or the choices if none is near."""
    by_folded = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"The choices are {listing(by_folded.values(), limit=20)}."

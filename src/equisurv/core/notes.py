"""What a command says about its reading of the data."""

import warnings
from collections.abc import Iterable
from typing import Self


class Note(str):
    """A sentence that may be shared, with a `detail` that only the terminal may show.

    The detail may quote cells or small counts. It is not part of the string, so it is lost
    wherever the note is stored.
    """

    detail: str

    def __new__(cls, text: str, detail: str = "") -> Self:
        note = super().__new__(cls, text)
        note.detail = detail
        return note


def in_full(note: str) -> str:
    """A note for the terminal."""
    return f"{note} {getattr(note, 'detail', '')}".strip()


def warn(notes: Iterable[str]) -> None:
    """The library's counterpart of printing notes."""
    for note in notes:
        warnings.warn(in_full(note), stacklevel=4)

"""The encoding of a file that does not declare one."""

import codecs

from equisurv.core.errors import InputError

# In order of preference, since almost any bytes are valid Windows-1252.
_ENCODINGS = ("utf_8", "utf_16", "cp1252")


def choose_encoding(content: bytes, given: str | None, source: str, notes: list[str]) -> str:
    from charset_normalizer import from_bytes

    if given:
        try:
            "".encode(given)
            return codecs.lookup(given).name
        except LookupError:
            raise InputError(f"There is no encoding '{given}'. Try one like cp1250.") from None
    # The threshold admits every encoding that decodes: tables look like noise to its scoring.
    matches = from_bytes(content, cp_isolation=list(_ENCODINGS), threshold=float("inf"))
    found = min((match.encoding for match in matches), key=_preference, default=None)
    if found is None:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252. Name its --encoding, or give "
            "the file the suffix of its real format."
        )
    if found == "cp1252":
        notes.append("Read the text as Windows-1252. If names look wrong, pass --encoding.")
    return codecs.lookup(found).name


def _preference(encoding: str) -> int:
    return _ENCODINGS.index(encoding) if encoding in _ENCODINGS else 0

"""What a measure gives when it has no answer."""

from typing import Self


class NotEstimable(float):
    """A NaN whose `reason` says why the measure has no value.

    Example:
        >>> import equisurv as es
        >>> es.metrics.concordance_td([1, 2], [0, 0], [0.4, 0.6], [1]).reason
        'no comparable pair'
    """

    reason: str

    def __new__(cls, reason: str) -> Self:
        missing = super().__new__(cls, "nan")
        missing.reason = reason
        return missing

    def __repr__(self) -> str:
        return f"NotEstimable({self.reason!r})"

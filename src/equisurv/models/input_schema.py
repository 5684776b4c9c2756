"""The schema that a model reads new rows by, completed from its encoder and its cohort table."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from equisurv.core.groups import MISSING_LABEL
from equisurv.core.schema import Column, NumericSummary, Range, Schema
from equisurv.io.column_checks import NORMAL_QUARTILE
from equisurv.io.usual_range import MAX_CODE, MIN_SUMMARY_GROUPS
from equisurv.models.encoding import Encoder, Numeric

_SKEW_RATIO = 4

# A covariate's entries in the model's cohort table, by level and statistic.
Statistics = Mapping[tuple[str, str], float]


def build_input_schema(encoder: Encoder, metadata: Mapping[str, Any]) -> Schema:
    """Complete the descriptions of the numeric covariates.

    Formats 1 and 2 stored no `summary`, `codes` or `known_proportion`. A checkbox is blank unless
    it is ticked, so its `known_proportion` is the proportion ticked.

    Args:
        encoder: The model's encoder, with its schema.
        metadata: The model's `about`, whose cohort table is used if it has one.

    Returns:
        The encoder's schema, with those columns replaced.
    """
    assert encoder.schema
    statistics: dict[str, dict[tuple[str, str], float]] = {}
    for name, level, statistic, value in metadata.get("cohort", []):
        if value is not None:
            statistics.setdefault(name, {})[level, statistic] = value
    terms = {term.name: term for term in encoder.columns if isinstance(term, Numeric)}
    min_rows = MIN_SUMMARY_GROUPS * encoder.schema.min_group
    columns = []
    for column in encoder.schema.columns:
        is_legacy = column.known_proportion is None and column.role == "covariate"
        if column.type == "tick":
            column = replace(column, known_proportion=terms[column.name].centre)
        if is_legacy and column.name in terms and "rows" in metadata:
            column_statistics = statistics.get(column.name, {})
            term = terms[column.name]
            column = _complete_legacy_column(
                column, term, column_statistics, metadata["rows"], min_rows
            )
        columns.append(column)
    return replace(encoder.schema, columns=columns)


def _complete_legacy_column(
    column: Column, term: Numeric, statistics: Statistics, row_count: int, min_rows: int
) -> Column:
    known_count = row_count - statistics.get((MISSING_LABEL, "count"), 0)
    if known_count < row_count:
        column = replace(column, known_proportion=known_count / row_count)
    if column.usual == Range(0, 1):
        return replace(column, codes=[0.0, 1.0])
    if column.usual is None or known_count < min_rows or term.fill <= 0 or term.centre <= 0:
        return column
    # Without a cohort table, the quartiles are those of a lognormal distribution.
    log_sd = np.sqrt(np.log1p((term.scale / term.centre) ** 2))
    quartile_ratio = float(np.exp(NORMAL_QUARTILE * log_sd))
    lower_quartile = statistics.get(("", "lower_quartile"), term.fill / quartile_ratio)
    upper_quartile = statistics.get(("", "upper_quartile"), term.fill * quartile_ratio)
    median = statistics.get(("", "median"), term.fill)
    low = statistics.get(("", "range_low"), column.usual.low)
    high = statistics.get(("", "range_high"), column.usual.high)
    quantiles = np.array([low, lower_quartile, median, upper_quartile, high])
    if (quantiles % 1 == 0).all() and 0 <= low < high <= MAX_CODE:
        column = replace(column, codes=np.arange(low, high + 1, dtype=float).tolist())
    elif low == 0 and high >= _SKEW_RATIO * median:
        # The range was rounded on the scale of its width, which turns a skewed one's low end to 0.
        low = median / _SKEW_RATIO
    return replace(column, summary=NumericSummary(low, lower_quartile, median, upper_quartile))

"""What SEER's coding manuals declare about variables that look like measurements."""

import re

import pandas as pd

from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold

CENSORED = "Alive or dead of other cause"  # in the cause-specific death classification

# The start of a variable's name, and its largest measurement. All above that are special codes.
_MEASUREMENTS = {
    r"cs tumor size|eod 10 - size|tumor size (summary|over time)": 989,
    r"regional nodes (examined|positive) \(": 90,
}
_NOT_APPLICABLE = (888, 988)
_CODES = re.compile(
    r"histolog(y|ic type).*icd-o|icd-o-\d|primary site$|rx summ--|site specific surgery"
    r"|cs (extension|lymph nodes|mets|site-specific|tumor size/ext|reg node|version|schema)"
    r"|eod (10 - (extent|nodes|prostate)|primary tumor|regional nodes|mets)"
)


def declare_seer_codes(sheet: Sheet) -> None:
    """Mark codes as codes, and sizes and counts that were not measured as missing."""
    for name in sheet.names:
        if _CODES.match(fold(name)):
            sheet.coded.add(name)
            continue
        for pattern, largest in _MEASUREMENTS.items():
            if re.match(pattern, fold(name)):
                values = pd.Series(sheet.column(name).dropna().unique()).astype("str")
                numbers = pd.to_numeric(values, errors="coerce")
                is_special = ~(numbers <= largest) | numbers.isin(_NOT_APPLICABLE)
                special = values[is_special & (values != "")]
                sheet.missing_values.setdefault(name, []).extend(special)

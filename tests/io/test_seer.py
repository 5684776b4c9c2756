import numpy as np
import pandas as pd
import pytest

from equisurv.core.errors import InputError
from equisurv.datasets.seer import load_seer
from equisurv.io.seer_export import CENSORED, DEAD, NO_CAUSE

NAMES = [
    "Patient ID",
    "Age recode with single ages and 85+",
    "Race and origin recode (NHW, NHB, NHAIAN, NHAPI, Hispanic)",
    "CS tumor size (2004-2015)",
    "Survival months flag",
    "Survival months",
    "SEER cause-specific death classification",
    "Vital status recode (study cutoff used)",
]
ROWS = [
    ["01", "07 years", "Non-Hispanic White", "015", "Complete", "0012", DEAD, "Dead"],
    ["02", "85+ years", "Hispanic (All Races)", "Blank(s)", "Complete", "0000", CENSORED, "Dead"],
    ["02", "85+ years", "Hispanic (All Races)", "030", "Complete", "0003", CENSORED, "Dead"],
    ["03", "50 years", "Non-Hispanic Unknown Race", "020", "Complete", "0040", DEAD, "Dead"],
    ["04", "51 years", "Non-Hispanic Black", "020", "Incomplete", "Unknown", DEAD, "Dead"],
    ["05", "52 years", "Non-Hispanic Black", "020", "Complete", "0007", NO_CAUSE, "Dead"],
    ["06", "53 years", "Non-Hispanic Black", "020", "Complete", "0007", "N/A not seq 0-59", "Dead"],
]


def export(folder, delimiter, has_header, rows=ROWS):
    separator = {"tab": "\t", "comma": ","}[delimiter]
    lines = [separator.join(f'"{cell}"' for cell in row) for row in [NAMES] * has_header + rows]
    (folder / "export.txt").write_bytes("\r\n".join(lines).encode())
    (folder / "export.dic").write_text(
        f"[Export Options]\nField delimiter={delimiter}\n"
        f"Variable names included={str(has_header).lower()}\n\n[Variables]\n"
        + "".join(f"Var{n}Name={name}\nVar{n}Base=x\n" for n, name in enumerate(NAMES, 1))
    )
    return folder / "export.txt"


@pytest.mark.parametrize("delimiter", ["tab", "comma"])
@pytest.mark.parametrize("has_header", [True, False])
def test_an_export_becomes_a_cohort(tmp_path, delimiter, has_header):
    cohort = load_seer(export(tmp_path, delimiter, has_header), min_group=1)
    assert list(cohort.covariates) == ["CS tumor size (2004-2015)", "age", "race"]
    np.testing.assert_array_equal(
        cohort.covariates.iloc[:, :2].astype(float), [[15, 7], [np.nan, 85]]
    )
    assert list(cohort.covariates["race"]) == ["white", "hispanic"]
    assert (list(cohort.time), list(cohort.event)) == ([12, 0], [True, False])
    assert list(cohort.about.left_out.values()) == [1] * 5


def test_an_export_without_names_needs_its_dictionary(tmp_path):
    path = export(tmp_path, "tab", has_header=False)
    path.with_suffix(".dic").unlink()
    with pytest.raises(InputError, match=r"\.dic file beside"):
        load_seer(path)


def test_an_export_of_codes_is_refused(tmp_path):
    with pytest.raises(InputError, match="formatted as labels"):
        load_seer(export(tmp_path, "tab", True, [["1"] * len(NAMES)]))


def test_special_values_are_no_measurements_and_later_tumours_no_covariate(tmp_path):
    rng, rows = np.random.default_rng(0), 300

    def measured(digits, highest, special):
        values = [f"{value:0{digits}}" for value in rng.integers(1, highest, rows)]
        return [*special, *values[len(special) :]]

    columns = {
        NAMES[1]: [f"{age} years" for age in rng.integers(30, 85, rows)],
        NAMES[2]: rng.choice(["Non-Hispanic White", "Non-Hispanic Black"], rows),
        NAMES[5]: [f"{months:04}" for months in rng.integers(0, 200, rows)],
        NAMES[6]: rng.choice([DEAD, CENSORED], rows),
        "Tumor Size Summary (2016+)": measured(3, 150, ["990", "998", "999", "Blank(s)"]),
        "Tumor Size Over Time Recode (1988+)": measured(3, 150, ["998 (site-specific code)"]),
        "Regional nodes examined (1988+)": measured(2, 90, ["95", "96", "97", "98", "99"]),
        "PSA Lab Value Recode (2010+)": measured(
            2, 60, ["Test ordered, results not in chart", "98.0 ng/ml or greater"]
        ),
        "Primary Site": rng.choice(["500", "504", "509"], rows),
        "Sequence number": rng.choice(["One primary only", "1st of 2 or more primaries"], rows),
    }
    pd.DataFrame(columns).to_csv(tmp_path / "export.txt", sep="\t", index=False)
    found = load_seer(tmp_path / "export.txt").covariates
    assert list(found) == [*list(columns)[4:9], "age", "race"]
    assert found.isna().sum().tolist()[:4] == [4, 1, 5, 1]
    assert found.iloc[1, 3] == 98
    assert found.iloc[:, :4].max().max() < 150
    assert list(found["Primary Site"].cat.categories) == ["500", "504", "509"]

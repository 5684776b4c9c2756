import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from tables import read_table, typist

from equisurv.core import limits
from equisurv.core.errors import InputError
from equisurv.core.notes import in_full
from equisurv.io.spelling import matcher

CLEAN = """time,status,sex,chol,pain
120.5,1,female,1234.5,None
30,0,male,210.25,mild
1500,1,female,,severe
44,0,female,190,mild
"""
EXPECTED = pd.DataFrame(
    {
        "time": [120.5, 30, 1500, 44],
        "status": [1, 0, 1, 0],
        "sex": pd.Categorical(["female", "male", "female", "female"]),
        "chol": [1234.5, 210.25, np.nan, 190],
        "pain": pd.Categorical(["None", "mild", "severe", "mild"], ["None", "mild", "severe"]),
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *BODY = CLEAN.splitlines(keepends=True)
MESSY = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234").replace("1500", "1.500"),
    "thousands spaces": EUROPEAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1500", '"1,500"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",female", ', "female"'),
    "case": CLEAN.replace("female", "FEMALE", 1),
    "title": "Cohort, 2024\n\n" + CLEAN,
    "quoted title": '"Cohort\nof 2024",,,,\n' + CLEAN,
    "excel hint": "sep=;\n" + EUROPEAN,
    "two headers": "outcome,outcome,baseline,,\n" + CLEAN,
    "empty rows": CLEAN.replace("mild\n", "mild\n\n,,,,\n  \n"),
    "units": HEADER + "(days),,,mg/dL,\n" + "".join(BODY),
    "dashes for units": HEADER + "-,-,,,\n" + "".join(BODY),
    "total": CLEAN + "Total,2,,1634.75,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in data": HEADER + "".join(BODY).replace("\n", ",\n"),
    "trailing separator in header": HEADER.replace("\n", ",\n") + "".join(BODY),
    "write.csv": '"",' + HEADER + "".join(f'"{n + 1}",{row}' for n, row in enumerate(BODY)),
    "write.table": HEADER + "".join(f'"{n + 1}",{row}' for n, row in enumerate(BODY)),
    "booleans": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    **{
        f"missing as {marker}": CLEAN.replace(",,", f",{marker},")
        for marker in ("NA", "n/a", ".", "NULL", "None", "-", "Unknown", "#DIV/0!", "Blank(s)")
    },
}


@pytest.fixture
def read(tmp_path):
    def read_text(content, reader=read_table):
        path = tmp_path / "cohort.csv"
        path.write_bytes(content.encode())
        return reader(path)

    return read_text


def column(read, values, kind="as_found"):
    rows = "".join(f'{number},"{value}"\n' for number, value in enumerate(values))
    return getattr(read("n,x\n" + rows, typist), kind)("x")


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_copy_gives_the_clean_table(read, name):
    assert_frame_equal(read(MESSY[name]).reset_index(drop=True), EXPECTED)


def notes_of(reader):
    for name in reader.sheet.names:
        reader.as_found(name)
    return reader.sheet.notes


def test_rows_keep_the_numbers_that_a_spreadsheet_shows(read):
    reader = read('Title\n\na,b\n1,"two\nlines"\n\n   \n2,x\n3,X\n4,NA\n', typist)
    assert list(reader.sheet.cells.index) == [4, 7, 8, 9]
    notes = " ".join(map(in_full, notes_of(reader)))
    assert all(part in notes for part in ("row 3", "2 rows (5, 6)", "'X' as 'x'", "'NA'"))
    assert "'X'" not in " ".join(reader.sheet.notes)


def test_a_clean_file_has_no_notes(read):
    assert notes_of(read(CLEAN, typist)) == []


WRITERS = {
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "XLSX": lambda frame, path: frame.to_excel(path, index=False, startrow=2, engine="openpyxl"),
    "parquet": lambda frame, path: frame.set_axis([7, 3, 9, 1]).to_parquet(path),
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, suffix):
    written = tmp_path / f"written.{suffix.lower()}"
    WRITERS[suffix](EXPECTED.astype({"sex": object, "pain": object}), written)
    table = read_table(written.rename(tmp_path / f"cohort.{suffix}"))
    assert_frame_equal(table.reset_index(drop=True), EXPECTED)


def test_a_cover_sheet_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"Read me": ["Exported in 2024"]}).to_excel(book, sheet_name="A", index=False)
        EXPECTED.to_excel(book, sheet_name="Patients", index=False)
    table = read_table(tmp_path / "a.xlsx")
    assert_frame_equal(table.reset_index(drop=True), EXPECTED)
    assert "sheet 'Patients'" in typist(tmp_path / "a.xlsx").sheet.notes[0]


@pytest.mark.parametrize("suffix", [*WRITERS, "sas7bdat", "csv", "rds"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    path = tmp_path / f"broken.{suffix}"
    path.write_bytes(bytes(range(255, 0, -1)))
    with pytest.raises(InputError, match="broken"):
        read_table(path)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_become_categories_in_the_order_of_their_codes(tmp_path, suffix):
    frame = pd.DataFrame({"grade": [2, 1, 3] * 4, "age": [*range(50, 61), 999]})
    labels = {"grade": {1: "low", 2: "medium", 3: "high"}, "age": {999: "Unknown"}}
    WRITERS[suffix](frame, tmp_path / f"a.{suffix}", variable_value_labels=labels)
    found = read_table(tmp_path / f"a.{suffix}")
    assert list(found["grade"].cat.categories) == ["low", "medium", "high"]
    assert list(found["grade"][:2]) == ["medium", "low"]
    np.testing.assert_array_equal(found["age"], [*range(50, 61), np.nan])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b", "no rows of data"),
        ("a,b\n1,2\n3\n4,5\n", "Row 3 .* 1 fields"),
        ("a,b\n1,2,5\n3,4,5\n", "Row 2 .* 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quote opens in row 2"),
        ("a,a,b\n1,2,3\n", "different columns named 'a'"),
        ('a,b\n"1,234",1\n5,2\n', r"'1,234' \(row 2\) could set off decimals or thousands"),
        ("a;b\n1.234;1,5\n5;2\n", "decimals or thousands"),
        ("a;b\n1,5;1\n2.5;2\n", "mixes decimal points and decimal commas"),
        ("a,b\n01/02/2024,1\n", "day or the month first.*2024-01-31"),
        ("a,b\n13/02/2024,1\n02/13/2024,1\n", "day or the month first"),
        ("a,b\n2024-01-31,1\n2024-02-30,1\n", r"'2024-02-30' \(row 3\)"),
        ("a,b\n2024-01-31,1\n2024,1\n", r"'2024' \(row 3\)"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_stray_words_among_numbers_stop_only_those_who_use_the_column(read):
    values = [*range(100, 130), "<5"]
    with pytest.raises(InputError, match=r"'x' holds numbers, but also '<5' \(row 32\)"):
        column(read, values)
    assert len(column(read, values, "as_categories").cat.categories) == 31
    text = "n,x\n" + "".join(f"1,{value}\n" for value in values)
    assert set(read(text, typist).as_found("n")) == {1}


def test_units_are_stripped_only_when_they_all_agree(read):
    assert list(column(read, [f"{n} kg" for n in range(40)])) == list(range(40))
    with pytest.raises(InputError, match="units kg, lb"):
        column(read, [f"{n} kg" for n in range(40)] + ["90 lb"])


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3a", "10"],
        ["1", "2", "None"],
        ["None", "Unknown"],
        ["+", "-"],
        ["AA", "Aa", "aa"],
        ["00 years", "01-04 years", "85+ years"],
    ],
)
def test_real_categories_survive(read, levels):
    assert list(column(read, levels).cat.categories) == levels


def test_identifiers_stay_as_typed(read):
    values = ["007", "7", "1e3", "12345678901234567891"]
    assert list(column(read, values, "as_text")) == values


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d%b%Y", "%d-%b-%y", "%B %d, %Y"],
)
def test_dates_in_any_unambiguous_form(read, form):
    dates = pd.to_datetime(["2020-02-03", "2021-11-23"])
    assert list(column(read, dates.strftime(form))) == list(dates)


def test_one_date_column_settles_the_order_of_another(read):
    assert read("a,b\n01/02/2024,25/02/2024\n").loc[2, "a"] == pd.Timestamp("2024-02-01")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(-1e7, 1e7).map(lambda value: round(value, 2)), min_size=1, max_size=8),
    st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_survive_every_pair_of_marks(values, marks):
    spelling = str.maketrans(dict(zip(",.", marks, strict=True)))
    frame = pd.DataFrame({"x": [f"{value:,.2f}".translate(spelling) for value in values]})
    assert list(read_table(frame)["x"]) == values


def test_a_misspelt_name_gets_the_nearest(read):
    sheet = read(CLEAN, typist).sheet
    assert sheet.name(" SEX") == "sex"
    with pytest.raises(InputError, match=r"no column 'stauts'\. Did you mean 'status'"):
        sheet.name("stauts")


def test_levels_match_whatever_the_spelling():
    match = matcher(["Female", "1", "2", "Stage II", "II"])
    texts = ["FEMALE ", "1.0", "02", "stageII", "new", "ii"]
    assert list(map(match, texts)) == ["Female", "1", "2", "Stage II", None, "II"]
    assert list(map(matcher(["AA", "Aa"]), ["Aa", "aa"])) == ["Aa", None]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_LEVELS"])
def test_input_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read(CLEAN)

"""What a file or a frame declares comes before any guess."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import ROLES, clinic, cohort_of, read_table, typist

import equisurv as es
from equisurv.core.rounding import as_written
from equisurv.datasets.own_file import read_own_cohort
from equisurv.io.columns import read_event

SITES = ["Besançon", "Köln", "≥ 3 sites", "Århus"]


@pytest.mark.parametrize("clean_rows", [0, 5000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("site", SITES)
def test_usual_encodings_are_read(tmp_path, encoding, clean_rows, site):
    site = site.replace("≥", "±") if encoding == "cp1252" else site
    text = "a\tb\r\n" + "1\tx\r\n" * clean_rows + f"1\t{site}\r\n"
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "a.txt")["b"].iloc[-1] == site


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "a.csv").write_bytes("a,b\n1,Łódź\n".encode("cp1250"))
    assert read_table(tmp_path / "a.csv", encoding="cp1250")["b"].item() == "Łódź"
    for encoding, message in (("utf-8", "not text in that"), ("klingon", "no encoding 'klingon'")):
        with pytest.raises(es.InputError, match=message):
            read_table(tmp_path / "a.csv", encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_transport_file_is_read_in_either_encoding(tmp_path, encoding):
    placeholder = "Z" * len("Köln".encode(encoding))
    pyreadstat.write_xport(pd.DataFrame({"A": [1], "B": [placeholder]}), tmp_path / "a.xpt")
    content = (tmp_path / "a.xpt").read_bytes()
    (tmp_path / "a.xpt").write_bytes(content.replace(placeholder.encode(), "Köln".encode(encoding)))
    assert read_table(tmp_path / "a.xpt")["B"].item() == "Köln"


def test_the_sheet_is_found_by_its_columns_or_named(tmp_path):
    def workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False)
        return tmp_path / "a.xlsx"

    codebook = pd.DataFrame({"name": ["days", "died", "sex"], "meaning": ["a", "b", "c"]})
    assert len(read_own_cohort(workbook(Codes=codebook, Rows=clinic(90)), **ROLES)) == 90
    path = workbook(First=clinic(90), Second=clinic(80))
    with pytest.raises(es.InputError, match=r"'First', 'Second'.*--sheet"):
        read_own_cohort(path, **ROLES)
    assert len(read_own_cohort(path, **ROLES, sheet="second")) == 80
    assert len(read_own_cohort(path, **ROLES, sheet=1)) == 90
    with pytest.raises(es.InputError, match=r"no sheet 'Secnd'\. Did you mean 'Second'"):
        read_own_cohort(path, **ROLES, sheet="Secnd")
    with pytest.raises(es.InputError, match="--sheet applies to workbooks"):
        cohort_of(clinic(), tmp_path, sheet="First")


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_partly_labelled_numbers_stay_numbers(tmp_path, write):
    frame = clinic().assign(drinks=np.arange(500) % 7 * (np.arange(500) % 2))
    frame["age"] = frame["age"].clip(upper=75).mask(frame.index < 3, 998)
    labels = {
        "drinks": {0: "Not applicable, no missing teeth"},
        "age": {75: "75 or more", 998: "Don't know"},
        "died": {0: "Well", 1: "Stroke"},
    }
    path = tmp_path / f"a.{write.__name__[-3:]}"
    write(frame, path, variable_value_labels=labels)
    # Three patients without an age would be too few to keep as a group.
    options = ROLES | {"protected": ["age:65"], "min_group": 3}
    for value in (1, "1.0", "stroke"):
        cohort = read_own_cohort(path, **options, event_values=[value])
        assert (cohort.event == frame["died"]).all()
    assert (cohort.covariates["drinks"] == frame["drinks"]).all()
    np.testing.assert_array_equal(cohort.covariates["age"], frame["age"].replace(998, np.nan))
    assert (cohort.groups == "over 65").sum() == frame["age"].between(66, 75).sum()


def test_a_variables_description_can_speak_of_censoring(tmp_path):
    pyreadstat.write_xport(
        pd.DataFrame({"C": [0, 1]}), tmp_path / "a.xpt", column_labels=["Censor"]
    )
    with pytest.raises(es.InputError, match="--event-value"):
        read_event(typist(tmp_path / "a.xpt"), "C")


DAYS = (pd.Timestamp("2021-04-01") - pd.Timestamp("1960-01-01")).days
SPSS_SECONDS = (np.datetime64("2021-04-01") - np.datetime64("1582-10-14")).astype(int) * 86_400


@pytest.mark.parametrize(
    ("suffix", "shown_as", "stored"),
    [
        ("dta", "%tdMon_DD,_CCYY", DAYS),
        ("dta", "%d", DAYS),
        ("dta", "%tcHH:MM", DAYS * 86_400_000),
        ("dta", "%tm", 61 * 12 + 3),
        ("dta", "%tq", 61 * 4 + 1),
        ("xpt", "WORDDATE18", DAYS),
        ("xpt", "E8601DA10", DAYS),
        ("xpt", "DATETIME22.3", DAYS * 86_400),
        ("sav", "MOYR8", SPSS_SECONDS),
        ("sav", "SDATE10", SPSS_SECONDS),
    ],
)
def test_dates_are_known_by_their_format(tmp_path, suffix, shown_as, stored):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"D": [float(stored), np.nan], "N": [1.0, 2.0]})
    write(frame, tmp_path / f"a.{suffix}", variable_format={"D": shown_as})
    assert read_table(tmp_path / f"a.{suffix}")["D"].tolist() == [
        pd.Timestamp("2021-04-01"),
        pd.NaT,
    ]


def test_codes_that_are_declared_as_text_are_categories():
    assert list(read_table(pd.DataFrame({"a": ["01", "02"]}))["a"].cat.categories) == ["01", "02"]


def scored(rows=400):
    rng = np.random.default_rng(0)
    risk = rng.choice([0.007, 0.3, 0.7, 0.9], rows)
    sex = rng.choice(["f", "m", None], rows)
    return pd.DataFrame({"risk": risk, "sex": sex, "case": rng.random(rows) < risk})


def audited(data, threshold=0.7):
    options = {"label": "case", "risk": "risk", "protected": "sex", "draws": 10}
    return es.audit(data, threshold=threshold, **options).estimates


def with_nulls_in_the_dictionary(frame):
    column = pa.array(frame["sex"]).dictionary_encode(null_encoding="encode")
    return pa.table(frame).set_column(1, "sex", column)


FORMS = {
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(frame).cast({"sex": pl.Categorical}),
    "arrow": with_nulls_in_the_dictionary,
    "arrow in pandas": lambda frame: with_nulls_in_the_dictionary(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "nullable": lambda frame: frame.convert_dtypes(),
    "single precision": lambda frame: frame.astype({"risk": np.float32}),
    "printed from single precision": lambda frame: frame.assign(
        risk=[f"{value:.8g}" for value in frame["risk"].astype(np.float32)]
    ),
    "percentages": lambda frame: frame.assign(risk=frame["risk"].map("{:.1%}".format)),
}


@pytest.mark.parametrize("threshold", [0.007, 0.7])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_one_audit(form, threshold):
    pd.testing.assert_frame_equal(
        audited(FORMS[form](scored()), threshold), audited(scored(), threshold)
    )


def test_small_percentages_are_divided_too_and_mixed_ones_refused():
    small = scored().assign(risk=lambda rows: rows["risk"] / 100)
    as_text = small.assign(risk=small["risk"].map("{:.3%}".format))
    pd.testing.assert_frame_equal(audited(as_text, 0.007), audited(small, 0.007))
    with pytest.raises(es.InputError, match="mixes percentages and bare numbers"):
        audited(as_text.replace("0.300%", "0.3"))


def test_single_precision_crosses_no_cut_and_no_horizon(tmp_path):
    frame = clinic().assign(ratio=np.tile([0.1, 0.2, 0.3, 0.4], 125), risk=0.4)
    frame["days"] = (frame["days"] // 300 + 1) / 10
    frame.astype({"ratio": np.float32, "days": np.float32}).to_stata(tmp_path / "a.dta")
    options = ROLES | {"protected": "ratio:0.2", "risk": "risk", "horizons": 0.3, "draws": 10}
    exact, single = (es.audit(data, **options).estimates for data in (frame, tmp_path / "a.dta"))
    pd.testing.assert_frame_equal(single, exact)
    times = frame["days"].to_numpy()
    np.testing.assert_array_equal(
        *(es.pseudo_values(each, frame["died"], [0.3]) for each in (times, times.astype("f4")))
    )


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.integers(-999_999, 999_999), st.integers(0, 9), st.floats(-1e6, 1e6))
def test_short_decimals_are_restored_and_nothing_else_moves_far(digits, places, other):
    written = float(f"{digits}e-{places}")
    assert as_written(np.float32(written)) == written
    assert as_written(other) == pytest.approx(other, rel=2e-7)
    assert as_written(0.7 - 1e-9) < 0.7


def test_an_infinite_value_is_named_with_its_row(tmp_path):
    frame = clinic()
    frame.loc[4, "age"] = -np.inf
    with pytest.raises(es.InputError, match=r"'age' is infinite in 1 row \(6\)"):
        cohort_of(frame, tmp_path)

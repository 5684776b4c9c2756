import numpy as np
import pandas as pd
import pytest
from commands import CHECKOUT, patients

from equisurv import InputError
from equisurv.core import limits
from equisurv.core.predictions import Predictions
from equisurv.datasets.own_file import read_own_cohort
from equisurv.models.splitting import split_cohort
from equisurv.reporting import overview
from equisurv.reporting.text_table import Table
from equisurv.studies.applying import predict_file
from equisurv.studies.held_out import HeldOut, evaluation_of, measure_test_rows
from equisurv.studies.user_study.configure import study_config

ROLES = {"time": "months", "event": "died", "protected": ["race"]}
MODEL = CHECKOUT / "tests/fixtures/models_v1/PseudoNAM"


@pytest.fixture
def read(tmp_path):
    def from_frame(frame, **options):
        frame.to_csv(tmp_path / "data.csv", index=False)
        return read_own_cohort(tmp_path / "data.csv", **ROLES | options)

    return from_frame


def messy(frame):
    """Semicolons, decimal commas, a mark, a title, stray spaces, letter case and empty rows."""
    frame = frame.assign(
        race=[
            name.upper() if row % 9 == 8 else f" {name}" for row, name in enumerate(frame["race"])
        ]
    )
    lines = (
        frame.rename(columns=lambda name: f"{name} ")
        .to_csv(index=False, sep=";", decimal=",", na_rep="N/A")
        .splitlines()
    )
    return "\r\n".join(
        ["\ufeffExport of 2 January", "", *lines[:50], ";" * (frame.shape[1] - 1), *lines[50:], ""]
    )


def test_a_messy_copy_gives_the_same_cohort_and_predictions(read, tmp_path):
    frame = patients().assign(
        tumour_size=lambda rows: (rows["tumour_size"] + 0.5).mask(rows.index % 7 == 0)
    )
    clean = read(frame)
    (tmp_path / "messy.csv").write_text(messy(frame), encoding="utf-8")
    other = read_own_cohort(tmp_path / "messy.csv", time="Months", event="DIED", protected=["Race"])
    pd.testing.assert_frame_equal(other.covariates, clean.covariates)
    assert (other.y == clean.y).all()
    for name in ("data", "messy"):
        predict_file(MODEL, tmp_path / f"{name}.csv", tmp_path / f"{name}.out")
    assert (tmp_path / "data.out").read_text() == (tmp_path / "messy.out").read_text()


def test_identifiers_and_leaks_are_named_and_left_out(read):
    frame = patients(1500)
    frame = frame.assign(
        mrn=[f"P{row}" for row in range(1500)],
        row=range(1500),
        stay=frame["months"].where(frame.index % 2 == 0, 3),
        cause=np.where(frame["died"], "cancer", ""),
        died_in_hospital=(frame["died"] * (frame["months"] < 20)),
    )
    cohort = read(frame)
    assert list(cohort.covariates) == ["age", "tumour_size", "stage", "race"]
    assert sum(note.startswith("Left out") for note in cohort.about.notes) == 5
    assert "stay" in read(frame, keep=["stay"]).covariates


@pytest.mark.parametrize("options", [{}, {"drop": ["patient_id"]}, {"cluster": "patient_id"}])
def test_a_patients_rows_stay_together_on_every_path(read, options):
    cohort = read(patients().assign(patient_id=np.arange(400) // 2), **options)
    splits = split_cohort(cohort, range(5), validation=0.16, test=0.2, folds=True)
    for split in splits:
        assert (
            sum(len(set(rows.index // 2)) for rows in (split.train, split.validation, split.test))
            == 200
        )
    assert sorted(np.concatenate([split.test.index for split in splits])) == list(range(400))


def test_options_for_dates_cuts_codes_and_hidden_attributes(read):
    frame = patients().assign(site=np.arange(400) % 3, entry=pd.Timestamp("2020-01-01"))
    frame["exit"] = frame["entry"] + pd.to_timedelta(frame.pop("months"), unit="D")
    cohort = read(
        frame,
        time=None,
        start="entry",
        end="exit",
        protected=["age:50,70"],
        categorical=["site"],
        hide_protected=True,
    )
    np.testing.assert_array_equal(cohort.time, patients()["months"])
    assert list(cohort.groups.cat.categories) == ["up to 50", "over 50 to 70", "over 70"]
    assert "age" not in cohort.covariates
    assert list(cohort.covariates["site"].cat.categories) == ["0", "1", "2"]


def test_competing_causes_are_refused_or_called_net_risk(read):
    frame = patients().assign(died=lambda rows: rows["died"] * (1 + rows.index % 2))
    with pytest.raises(InputError, match="competing causes"):
        read(frame, event_values=[1])
    assert "net risk" in read(frame, event_values=[1], censor_other_causes=True).about.risk_notes[0]


def test_a_table_too_large_to_encode_is_refused_before_it_is(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 3999)
    with pytest.raises(InputError, match="4,000 cells"):
        read(patients())


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate((limits.MAX_FILE_MEGABYTES + 300) * 2**20)
    with pytest.raises(InputError, match="the limit is 5,000"):
        read_own_cohort(tmp_path / "huge.csv", **ROLES)


def test_missing_values_are_counted_by_group(read):
    frame = patients()
    frame.loc[frame.index[frame["race"] == "black"][:12], "age"] = None
    frame.loc[frame.index[frame["race"] == "asian"][:2], "age"] = None
    row = overview.missing_table(read(frame)).iloc[0]
    assert (row["Covariate"], row["race: white"], row["race: black"].split()[0]) == (
        "age",
        "0",
        "withheld",  # with the total, it would give the next group's count
    )
    assert row["race: asian"] == "under 10"


def test_censoring_settings_are_sized_to_the_smallest_group(read):
    choices = {
        "models": [],
        "horizons": [],
        "with_settings": True,
        "with_trade_off": False,
        "budgets": [],
    }
    cohort = read(patients(1500))
    sizes = study_config(cohort, {}, **choices)["cohorts"]["cohort"]["censoring"]
    assert sizes["events"] == pd.Series(cohort.event).groupby(cohort.groups).sum().min()
    with pytest.raises(InputError, match="each with 20 events"):
        study_config(read(patients(200)), {}, **choices)


def test_unequal_follow_up_does_not_bias_the_brier_score(read):
    rng = np.random.default_rng(0)
    group = np.arange(30_000) % 2
    death, loss = (rng.exponential(1 / np.take(rates, group)) for rates in ([0.5, 2], [0.1, 2]))
    cohort = read(
        pd.DataFrame({"months": np.minimum(death, loss), "died": death <= loss, "race": group})
    )
    (split,) = split_cohort(cohort, [0], validation=0.1, test=0.6, times=[0.7])
    survival = np.where(split.test.group, 0.1, 0.9)[:, None]
    truth = np.mean(((death[split.test.index] > 0.7) - survival[:, 0]) ** 2)
    by_group, pooled = (
        evaluation_of(split, split.test, 0.01, as_in_paper).value(
            "brier", Predictions.from_survival(survival, [0.7])
        )
        for as_in_paper in (False, True)
    )
    assert abs(by_group - truth) < 0.005 < abs(pooled - truth)


def test_a_horizon_past_one_groups_follow_up_spoils_only_its_cells(read):
    frame = patients(1500)
    is_cut = (frame["race"] == "asian") & (frame["months"] >= 20)
    frame.loc[is_cut, ["months", "died"]] = 20, 0
    (split,) = split_cohort(read(frame), [0], validation=0.16, test=0.2, times=[12, 36])
    survival = np.random.default_rng(0).random((len(split.test), 2))
    fit = HeldOut(split, None, Predictions.from_survival(survival, [12, 36]))
    missing = pd.DataFrame(measure_test_rows(fit, 0.01, False)).dropna(subset="reason")
    assert missing[["group", "metric"]].to_numpy().tolist() == [
        ["race=asian", "brier"],
        ["race=asian", "auc"],
    ]
    assert missing["reason"].str.contains("could be followed to the horizon 36").all()


def test_predict_keeps_the_order_and_reports_surprises(tmp_path):
    frame = patients(40).assign(code=[f"00{row}" for row in range(40)])
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.iloc[::-1, ::-1].rename(columns=str.upper).to_csv(tmp_path / "b.csv", index=False)
    for name in "ab":
        predict_file(MODEL, tmp_path / f"{name}.csv", tmp_path / f"{name}.out", ["code"])
    first, second = (pd.read_csv(tmp_path / f"{name}.out", dtype=str) for name in "ab")
    assert list(first) == ["code", "survival_12", "survival_36", "status"]
    np.testing.assert_allclose(
        first.iloc[:, 1:3].astype(float), second.iloc[::-1, 1:3].astype(float), atol=1e-6
    )
    assert first["code"][7] == "007"
    frame.assign(stage="V", age=frame["age"] * 365).to_csv(tmp_path / "c.csv", index=False)
    with pytest.raises(InputError, match=r"(?s)'age' has a median of .*'stage' has the levels V"):
        predict_file(MODEL, tmp_path / "c.csv", tmp_path / "c.out")


def test_a_row_with_no_covariate_at_all_gets_no_prediction(tmp_path):
    (tmp_path / "rows.csv").write_text("id,age,tumour_size,stage,race\n1,60,20,I,white\n2,,,,\n")
    _, notes = predict_file(MODEL, tmp_path / "rows.csv", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["survival_12"].isna().tolist() == [False, True]
    assert "No prediction where every covariate is missing" in " ".join(notes)


def test_predict_overwrites_only_predictions(tmp_path):
    patients(5).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "merged.csv").write_text("id,survival_12\n1,0.5\n")
    for name in ("rows.csv", "merged.csv"):
        with pytest.raises(InputError, match="not a file of predictions"):
            predict_file(MODEL, tmp_path / "rows.csv", tmp_path / name)
    assert [
        predict_file(MODEL, tmp_path / "rows.csv", tmp_path / "out.csv")[0] for _ in range(2)
    ] == [5, 5]


def test_text_stays_text_in_every_form_of_table(tmp_path):
    text = pd.DataFrame({"Group": ["=1+1", r"\input{x} 5% <b>|"], "N": ["1", "2"]})
    Table("A caption", text, text, 1).save(
        *(tmp_path / f"table.{kind}" for kind in ("csv", "md", "tex"))
    )
    assert "'=1+1" in (tmp_path / "table.csv").read_text()
    assert r"\textbackslash{}input\{x\} 5\% \textless{}b" in (tmp_path / "table.tex").read_text()
    assert r"\<b\>\|" in (tmp_path / "table.md").read_text()

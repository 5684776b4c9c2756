import numpy as np
import pytest
from commands import CHECKOUT, patients
from pandas.testing import assert_frame_equal

import equisurv as es
from equisurv.datasets.own_file import read_own_cohort
from equisurv.models.model_fitting import fit_model
from equisurv.models.presets import OWN_MODELS
from equisurv.models.saving import save_model
from equisurv.models.splitting import split_cohort

OLD, NEW = patients(1500), patients(900, seed=1)
OUTCOME = {"time": "months", "event": "died"}
PROTECTED = ["race", "age:60.5"]


def saved(frame, folder, **columns):
    frame.to_csv(folder / "old.csv", index=False)
    cohort = read_own_cohort(folder / "old.csv", protected=PROTECTED, **OUTCOME | columns)
    save_model(fit_model(OWN_MODELS["CPH"], cohort, horizons=[24, 60]), folder / "CPH")
    return folder / "CPH"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(OLD, tmp_path_factory.mktemp("model"))


def validate(model, data, **options):
    return es.validate(model, data, draws=40, **options)


def test_a_model_knows_its_outcome_groups_and_horizons(model):
    risk = es.load_model(model).predict_risk(NEW)
    expected = es.audit(NEW, risk=risk, horizons=[24, 60], protected=PROTECTED, draws=40, **OUTCOME)
    result = validate(model, NEW)
    assert type(result) is type(expected)
    assert_frame_equal(result.estimates, expected.estimates)


def test_options_override_them(model):
    renamed = NEW.rename(columns={"months": "os_months", "died": "status"}).replace(
        {"status": {0: 1, 1: 2}}
    )
    result = validate(
        model, renamed, time="os_months", event="status", event_values=2, horizons=36, protected=[]
    )
    risk = es.load_model(model).predict_risk(NEW, [36])
    assert_frame_equal(
        result.estimates, es.audit(NEW, risk=risk, horizons=36, draws=40, **OUTCOME).estimates
    )


def test_the_cohorts_stand_side_by_side_with_those_out_of_range(model, tmp_path):
    new = NEW.assign(
        age=NEW["age"].mask(NEW.index < 60, 115),
        stage=NEW["stage"].astype(str).mask(NEW.index.isin(range(50, 80)), "X"),
    )
    result = validate(model, new, development=OLD)
    table = result.cohorts.set_index(["characteristic", "level", "statistic"])
    means, variances = (
        np.array([getattr(rows["age"], name)() for rows in (OLD, new)]) for name in ("mean", "var")
    )
    assert list(table.loc["age", "", "mean"]) == pytest.approx(
        [*means, np.diff(means)[0] / variances.mean() ** 0.5], abs=0.06
    )
    assert table.loc[("stage", "", "outside"), "validation"] == 30
    low, high = (table.loc[("age", "", end), "development"] for end in ("range_low", "range_high"))
    assert (
        table.loc[("age", "", "outside"), "validation"]
        == (~new["age"].between(low, high)).sum()
        >= 60
    )
    assert "outside the range of the development cohort in age, stage" in str(result)
    assert result.development.query("metric == 'n'")["estimate"].eq(1500).all()
    assert "in development" in result.verdict[2]
    assert "which flatters it" in result.save(tmp_path).read_text()


def test_a_few_rows_without_a_prediction_are_left_out_and_many_stop_it(model):
    result = validate(model, NEW.assign(age=NEW["age"].mask(NEW.index < 3, 5000)))
    assert result.about.rows == 897 and "Left out under 10 rows" in str(result.about.notes)
    assert "5000" not in str(result.about.notes)
    with pytest.raises(es.InputError, match="Check its unit"):
        validate(model, NEW.assign(age=NEW["age"] * 365))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (NEW.assign(months=NEW["months"] * 30.4), {}, "Give the times in the model's unit"),
        (
            NEW.rename(columns={"months": "days"}),
            {"time": "days"},
            "in months, and this table's in days",
        ),
        (NEW.assign(died=NEW["died"] + 1), {}, "Say which value is the event"),
        (NEW.drop(columns="stage"), {}, "lack these columns of the model: stage"),
        (NEW, {"horizons": 5000}, "within follow-up"),
        (
            NEW.assign(months=NEW["months"].clip(upper=20)),
            {"time_unit": "months"},
            "ends before the model's horizons",
        ),
    ],
)
def test_a_table_that_would_give_wrong_numbers_is_refused(model, data, options, message):
    with pytest.raises(es.InputError, match=message):
        validate(model, data, **options)


@pytest.mark.parametrize("factor", [7, 1 / 7, 4.35, 1 / 12])
def test_times_in_another_unit_are_refused(model, factor):
    rescaled = NEW.assign(months=NEW["months"] * factor)
    with pytest.raises(es.InputError, match="Give the times in the model's unit"):
        validate(model, rescaled, horizons=12)


@pytest.mark.parametrize("override", [{"time_unit": "months"}, {"accept_columns": "months"}])
def test_the_user_can_confirm_the_time_unit(model, override):
    rescaled = NEW.assign(months=NEW["months"] * 7)
    assert validate(model, rescaled, protected=[], **override).about.rows == len(NEW)


def test_a_declared_time_unit_confirms_nothing_if_the_model_has_none():
    estimator = es.CoxPH(horizons=[12]).fit(OLD[["age"]], es.outcome(OLD["months"], OLD["died"]))
    rescaled = NEW.assign(weeks=NEW["months"] * 4.35)
    with pytest.raises(es.InputError, match="Give the times in the model's unit"):
        validate(estimator, rescaled, time="weeks", time_unit="weeks", event="died")


@pytest.mark.parametrize(("acceleration", "end"), [(1, 15), (2, 30), (4, np.inf)])
def test_shorter_follow_up_and_sicker_patients_are_not_another_time_unit(model, acceleration, end):
    months = NEW["months"].mask(NEW["died"] == 1, NEW["months"] / acceleration)
    cohort = NEW.assign(months=months.clip(upper=end), died=NEW["died"] * (months <= end))
    assert validate(model, cohort, horizons=12, protected=[]).about.rows == len(NEW)


def test_a_horizon_past_follow_up_leaves_the_verdict_to_an_earlier_one(model, tmp_path):
    cut = NEW.assign(died=NEW["died"] * (NEW["months"] <= 40), months=NEW["months"].clip(upper=40))
    result = validate(model, cut)
    assert result.about.featured_horizon == 24 and result.save(tmp_path).exists()


def test_the_development_table_is_recognised(model):
    assert "the table that the model was fitted to" in str(
        validate(model, model.parent / "old.csv")
    )


def test_a_models_design_carries_over(tmp_path):
    def designed(frame):
        died = frame["died"] * np.where(frame.index % 3 == 0, 2, 1)
        return frame.assign(died=died, sampling_weight=1 + frame.index % 2)

    design = {"competing_values": [2], "sample_weight": "sampling_weight"}
    model, new = saved(designed(OLD), tmp_path, **design), designed(NEW)
    risk = es.load_model(model).predict_risk(new)
    expected = es.audit(new, risk=risk, horizons=[24, 60], draws=40, **OUTCOME | design)
    assert_frame_equal(validate(model, new, protected=[]).estimates, expected.estimates)
    assert validate(model, new.drop(columns="sampling_weight")).about.designs == ["competing risks"]
    with pytest.raises(es.InputError, match="Name them in this table too"):
        validate(model, NEW.rename(columns={"died": "event"}), event="event")


def test_a_classifier_and_a_stored_model_of_format_1_are_validated(tmp_path):
    classifier = es.FairClassifier(max_epochs=3, verbose=False).fit(
        OLD[["age", "stage"]], OLD["died"]
    )
    found = validate(classifier, NEW, label="died").estimates.query("metric == 'expected'")
    assert found["estimate"].item() == pytest.approx(
        classifier.predict_proba(NEW[["age", "stage"]])[:, 1].mean()
    )
    old = next(CHECKOUT.glob("tests/fixtures/models_v1/*/model.json")).parent
    cohort = es.simulate_seer(600)
    result = validate(
        old, cohort.covariates.assign(months=cohort.time, died=cohort.event), **OUTCOME
    )
    assert "keeps no description" in result.save(tmp_path).read_text()


def test_each_site_is_tested_once_on_patients_that_no_training_row_has(tmp_path):
    frame = OLD.assign(centre=OLD.index % 3, patient_id=OLD.index % 1400)
    frame.to_csv(tmp_path / "d.csv", index=False)
    cohort = read_own_cohort(tmp_path / "d.csv", protected=["race"], site="centre", **OUTCOME)
    assert "centre" not in cohort.covariates
    splits = split_cohort(cohort, [0, 1], validation=0.16, test=0.2, by_site=True, times=[60])
    assert [list(split.test.index) for split in splits] == [
        list(range(site, 1500, 3)) for site in range(3)
    ]
    for split in splits:
        assert not np.isin(
            np.r_[split.train.patient, split.validation.patient], split.test.patient
        ).any()


def test_a_covariate_that_is_newly_missing_gets_a_caution(model):
    result = validate(model, NEW.assign(stage=NEW["stage"].where(NEW.index % 2 == 0)))
    assert "'stage' is missing for 50% of these patients, against 0%" in str(result)


def test_a_new_tables_weights_are_not_asked_of_the_development_table(model):
    new = NEW.assign(w=np.where(NEW["died"], 1, 3))
    weighted = validate(model, new, sample_weight="w", development=OLD)
    assert_frame_equal(weighted.development, validate(model, NEW, development=OLD).development)


def test_a_models_clusters_carry_over(tmp_path):
    model = saved(OLD.assign(family=np.arange(len(OLD)) // 2), tmp_path, cluster="family")
    assert validate(model, NEW.assign(family=np.arange(len(NEW)) // 3)).about.patients == 300

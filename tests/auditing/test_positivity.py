import numpy as np
import pandas as pd
import pytest
from design_cohorts import HORIZON, outcome_options, simulate
from recruitment_cohorts import compute_risk, distort_late_recruits, simulate_cohort

import equisurv as es
from equisurv.core.outcome import Outcome
from equisurv.core.predictions import Predictions
from equisurv.metrics.partial_follow_up import compute_log_likelihoods
from equisurv.stats.positivity import UNFOLLOWED, find_follow_up_strata

SURVIVAL = {"time": "years", "event": "died", "horizons": 5, "draws": 200}


def get_outcome(cohort):
    return Outcome.of(cohort["years"].to_numpy(), cohort["died"].to_numpy())


def get_cautions(result):
    return " ".join(finding.text for finding in result.findings if finding.kind == "caution")


@pytest.mark.parametrize("row_count", [200, 3000])
def test_late_recruits_are_found_by_their_date(row_count):
    cohort = simulate_cohort(0, row_count)
    columns = [cohort["marker"].to_numpy(), cohort["recruited"].to_numpy()]
    is_excluded = find_follow_up_strata(get_outcome(cohort), 5, columns).codes == UNFOLLOWED
    is_late = cohort["recruited"] > 2015
    assert is_excluded[is_late].all()
    assert (is_excluded & ~is_late).sum() <= 5


def test_a_site_that_closes_early_is_found():
    cohort = simulate_cohort(0, 6000, site_count=2)
    is_closed = (cohort["site"] == "site 1").to_numpy()
    cohort = cohort[~is_closed | (cohort["recruited"] < 2016)]
    is_closed = (cohort["site"] == "site 1").to_numpy()
    available_years = np.where(is_closed, 2016, 2020) - cohort["recruited"].to_numpy()
    years = cohort["years"].to_numpy()
    outcome = Outcome.of(
        np.minimum(years, available_years), cohort["died"].to_numpy() & (years < available_years)
    )
    strata = find_follow_up_strata(outcome, 5, [cohort["recruited"].to_numpy(), is_closed])
    assert np.mean((strata.codes == UNFOLLOWED) == (available_years < 5)) > 0.99


@pytest.mark.parametrize("seed", range(20))
def test_high_risk_is_not_mistaken_for_short_follow_up(seed):
    random = np.random.default_rng(seed)
    columns = list(random.normal(size=(10, 2000)))
    event_time = random.exponential(8 / np.exp(2.5 * columns[0]))
    censoring_time = random.exponential(random.uniform(2, 10), 2000)
    outcome = Outcome.of(np.minimum(event_time, censoring_time), event_time <= censoring_time)
    assert not find_follow_up_strata(outcome, 5, columns).codes.any()


def test_early_entrants_are_kept_with_age_as_the_time_scale():
    data = simulate("age", 0, 2000)
    data["baseline_age"] = data["entry"].round()
    options = outcome_options("age")
    result = es.audit(data, risk="risk", covariates="baseline_age", draws=40, **options)
    assert "could not be followed" not in get_cautions(result)
    assert options["horizons"] > HORIZON


@pytest.mark.parametrize("kind", ["constant", "step", "noisy step", "trend"])
@pytest.mark.parametrize("horizon", [4, 5])
def test_a_model_gains_nothing_by_calling_late_recruits_high_risk(kind, horizon, cell):
    cohort = simulate_cohort(1, 3000)
    risks = {
        "true": compute_risk(cohort["marker"].to_numpy(), horizon),
        "distorted": distort_late_recruits(cohort, kind, horizon),
    }
    result = es.audit(cohort, risk=risks, **SURVIVAL | {"horizons": horizon})
    assert cell(result.model_differences, "brier").estimate > -0.001
    assert cell(result.model_differences, "auc").lower <= 0
    assert cell(result.model_differences, "log_likelihood").upper < 0
    assert result.judgements["distorted"] != "adequate"
    assert result.judgements["true"] != "miscalibrated"


def test_metrics_are_those_of_the_patients_who_could_be_followed(cell):
    cohort = simulate_cohort(2, 3000)
    cohort["recruited"] = np.floor(cohort["recruited"])
    cohort["distorted"] = distort_late_recruits(cohort.eval("recruited = recruited + 0.5"), "step")
    result = es.audit(cohort, risk="distorted", covariates="recruited", **SURVIVAL)
    early = cohort.query("recruited < 2015")
    expected = es.audit(early, risk="risk", **SURVIVAL)
    for metric in ("observed", "expected", "brier", "auc"):
        assert cell(result.estimates, metric).estimate == pytest.approx(
            cell(expected.estimates, metric).estimate, abs=0.002
        )
    assert f"{len(cohort) - len(early):,} could not be followed" in get_cautions(result)
    assert "recruited from about 2015 to 2019" in get_cautions(result)
    ratio = cell(result.estimates, "unfollowed_hazard_ratio")
    assert ratio.lower < np.exp(-1.2) < ratio.upper
    assert result.judgement == "miscalibrated"


def test_start_dates_show_who_could_not_be_followed():
    cohort = simulate_cohort(3, 2000)
    days = np.round(365.25 * (cohort["recruited"] - 2005))
    start = pd.Timestamp("2005-01-01") + pd.to_timedelta(days, "D")
    end = start + pd.to_timedelta(np.ceil(365.25 * cohort["years"]), "D")
    rows = cohort[["died", "risk"]].assign(first_visit=start, last_visit=end)
    result = es.audit(
        rows, risk="risk", start="first_visit", end="last_visit", event="died", horizons=1826
    )
    assert "first_visit from about 2015-0" in get_cautions(result)


def test_the_metric_functions_leave_out_the_same_patients(cell):
    cohort = simulate_cohort(1, 3000)
    risk = distort_late_recruits(cohort, "constant")
    result = es.audit(cohort, risk=risk, **SURVIVAL)
    brier = es.metrics.integrated_brier_score(
        cohort["years"], cohort["died"], risk=risk, horizons=5
    )
    assert brier == pytest.approx(cell(result.estimates, "brier").estimate)
    assert brier == pytest.approx(((cohort["ill"] - cohort["risk"]) ** 2).mean(), abs=0.01)


def test_kaplan_meier_weights_keep_everyone_and_say_so(cell):
    cohort = simulate_cohort(1, 3000)
    result = es.audit(cohort, risk="risk", covariates="recruited", censoring="pooled", **SURVIVAL)
    kaplan_meier = 1 - get_outcome(cohort).risk_table.survival.at(5)
    assert cell(result.estimates, "observed").estimate == pytest.approx(kaplan_meier)
    assert "Kaplan-Meier weights keep them" in get_cautions(result)


def test_the_log_likelihood_equals_a_sum_over_event_times():
    random = np.random.default_rng(0)
    entry = random.integers(0, 3, 60) * (random.random(60) < 0.3)
    time = entry + random.integers(1, 9, 60)
    event = random.random(60) < 0.7
    risk = np.sort(random.uniform(0.05, 0.9, (60, 2)), axis=1)
    event_times = np.unique(time[event & (time <= 6)])
    is_at_risk = (entry[:, None] < event_times) & (time[:, None] >= event_times)
    has_event = event[:, None] & (time[:, None] == event_times)
    pooled_hazard = has_event.sum(axis=0) / is_at_risk.sum(axis=0)
    period = (event_times > 3).astype(int)
    increments = np.diff(-np.log(1 - risk), axis=1, prepend=0)
    hazard = increments[:, period] * pooled_hazard / np.bincount(period, pooled_hazard)[period]
    terms = has_event * np.log(hazard / pooled_hazard) - is_at_risk * (hazard - pooled_hazard)
    outcome = Outcome.of(time * 1.0, event, entry=entry * 1.0)
    actual = compute_log_likelihoods(outcome, Predictions(risk, np.array([3.0, 6.0])))
    np.testing.assert_allclose(actual[:, 0], terms[:, period == 0].sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(actual[:, 1], terms.sum(axis=1), atol=1e-12)


def test_late_recruits_are_kept_if_nearly_all_have_a_competing_event_first():
    random = np.random.default_rng(0)
    is_late = random.random(6000) < 0.3
    end_time = random.exponential(2.2, 6000)
    is_event = random.random(6000) < 0.05
    censoring_time = np.where(is_late, random.uniform(3, 4.9, 6000), 10)
    has_ended = end_time <= censoring_time
    time = np.minimum(end_time, censoring_time)
    rare_event = Outcome.of(time, has_ended & is_event, competing=has_ended)
    assert not find_follow_up_strata(rare_event, 5, [is_late]).regions
    any_event = Outcome.of(time, has_ended)
    assert np.array_equal(find_follow_up_strata(any_event, 5, [is_late]).codes < 0, is_late)

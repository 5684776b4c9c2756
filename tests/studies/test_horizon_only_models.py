"""`cross_validate` and `validate` with networks that predict only at their horizons."""

import pytest

import equisurv as es
from equisurv.io.recommendation_file import write_recommendation


def test_cross_validate_fits_a_network_at_the_requested_horizons():
    cohort = es.simulate_seer(600)
    with pytest.raises(es.InputError, match="horizons="):
        es.cross_validate(es.DeepPseudo(horizons=[12], max_epochs=1), cohort, horizons=[60])
    result = es.cross_validate(es.DeepPseudo(max_epochs=1), cohort, horizons=[60])
    assert result.metrics.query("group == 'all' and metric == 'brier'")["value"].notna().sum() == 5


def test_validate_omits_a_network_at_another_horizon(tmp_path):
    cohort = es.simulate_seer(600)
    X = cohort.covariates[["age", "stage"]]
    es.CoxPH(horizons=[60]).fit(X, cohort.y).save(tmp_path / "models/CPH")
    es.PseudoNAM(horizons=[60], max_epochs=1).fit(X, cohort.y).save(tmp_path / "models/PseudoNAM")
    recommendation = {"model": "CPH", "evidence": [{"model": "PseudoNAM"}]}
    write_recommendation(tmp_path / "recommendation.json", recommendation)
    rows = X.assign(months=cohort.time, died=cohort.event)
    options = {"time": "months", "event": "died", "horizons": [24]}
    result = es.validate(tmp_path, rows, **options)
    assert result.about.horizons == [24]
    assert any("not validated: PseudoNAM" in finding.text for finding in result.findings)
    with pytest.raises(es.InputError, match="usable times are 60"):
        es.validate(tmp_path / "models/PseudoNAM", rows, **options)

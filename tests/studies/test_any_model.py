import numpy as np
import pytest

import equisurv as es


class ByStage:
    """Each stage's Kaplan-Meier risk. It owes the package nothing."""

    def fit(self, X, y):
        from sksurv.nonparametric import SurvivalFunctionEstimator

        stages = X.groupby("stage").indices
        self.curves = {name: SurvivalFunctionEstimator().fit(y[at]) for name, at in stages.items()}
        return self

    def predict_risk(self, X, times=None):
        risks = {name: 1 - curve.predict_proba(times) for name, curve in self.curves.items()}
        return np.array([risks[stage] for stage in X["stage"]])

    def save(self, folder):
        raise NotImplementedError


def test_a_new_model_goes_through_evaluation_and_the_audit():
    cohort, horizons = es.simulate_seer(4000), [24, 60]
    assert isinstance(ByStage(), es.RiskModel)
    own, cox = (es.cross_validate(model, cohort, horizons) for model in (ByStage(), es.CoxPH()))
    measures, of_cox = (
        each.metrics.query("group == 'all'").groupby("metric")["value"].mean()
        for each in (own, cox)
    )
    assert 0.6 < measures["cindex"] < of_cox["cindex"]
    assert (own.audit.about.models, own.audit.about.rows) == (["ByStage"], 4000)
    # Stage alone is calibrated overall, and misses that the old die sooner.
    bias = own.audit.estimates.query("metric == 'observed_minus_expected' and horizon == 60")
    bias = bias.set_index("group")
    assert bias.loc["all", "estimate"] == pytest.approx(0, abs=0.01)
    assert bias.loc["over 65", "note"] == "flagged"


def test_predictions_of_the_wrong_shape_are_refused():
    class Transposed(ByStage):
        def predict_risk(self, X, times=None):
            return super().predict_risk(X, times).T

    with pytest.raises(es.InputError, match="shape"):
        es.cross_validate(Transposed(), es.simulate_seer(1000), [24, 60])

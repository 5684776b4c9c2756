"""An audit of an equisurv model checks that the times are in the model's unit."""

import pytest
from tables import clinic, x_and_y

import equisurv as es


@pytest.mark.parametrize("factor", [7, 1 / 7])
def test_times_in_another_unit_are_refused_unless_accepted(factor):
    model = es.CoxPH().fit(*x_and_y(clinic()))
    cohort = clinic(seed=1)
    options = {"risk": model, "time": "days", "event": "died", "horizons": 200, "draws": 10}
    assert es.audit(cohort, **options).about.rows == len(cohort)
    cohort["days"] *= factor
    with pytest.raises(es.InputError, match="Give the times in the model's unit"):
        es.audit(cohort, **options)
    cohort.attrs["accept_columns"] = ["days"]
    assert es.audit(cohort, **options).about.rows == len(cohort)


def test_the_unit_is_checked_for_a_model_that_predicts_only_at_its_horizons():
    model = es.DeepPseudo(horizons=[200], max_epochs=5, verbose=False).fit(*x_and_y(clinic()))
    cohort = clinic(seed=1)
    options = {"risk": model, "time": "days", "event": "died", "horizons": 200, "draws": 10}
    assert es.audit(cohort, **options).about.rows == len(cohort)
    with pytest.raises(es.InputError, match="Give the times in the model's unit"):
        es.audit(cohort.assign(days=7 * cohort["days"]), **options)

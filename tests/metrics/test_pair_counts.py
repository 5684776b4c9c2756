import numpy as np
import pytest

import equisurv as es
from equisurv.core import threads
from equisurv.metrics.pair_counts import Ranked, higher_among_earlier, lower_among_later


@pytest.mark.parametrize("seed", range(40))
def test_the_sweep_equals_a_count_of_all_pairs(seed):
    rng = np.random.default_rng(seed)

    def draw():
        size, first = rng.integers(0, 60), rng.integers(0, 12)
        place = first + rng.integers(rng.integers(1, 25), size=size)
        return Ranked(
            place, rng.integers(rng.integers(1, 30), size=size), rng.integers(-1, 3, size) * 1.0
        )

    rows, others = draw(), draw()
    later = np.sign(others.place - rows.place[:, None])
    lower = (1 + np.sign(rows.level[:, None] - others.level)) / 2
    expected = [((later > 0) * share) @ others.weight for share in (lower, 1)]
    np.testing.assert_allclose(lower_among_later(rows, others), expected)
    less = rng.random(len(others.place))
    mirrored = ((later < 0) * (1 - lower - less)) @ others.weight
    np.testing.assert_allclose(higher_among_earlier(rows, others, less), mirrored, atol=1e-12)


def test_threads_change_no_result(monkeypatch):
    cohort = es.simulate_seer(3000)
    data = cohort.protected.assign(months=cohort.time, died=cohort.event)
    data[["a", "b", "c"]] = es.true_survival(cohort.covariates, [12, 24, 60])
    options = {"time": "months", "event": "died", "horizons": [12, 24, 60], "protected": "race"}
    alone = es.audit(data, survival=["a", "b", "c"], **options)
    monkeypatch.setattr(threads, "_ROWS_WORTH_THREADS", 0)
    monkeypatch.setattr(threads, "available_cores", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    shared = es.audit(data, survival=["a", "b", "c"], **options)
    for name in ("estimates", "gaps", "concordance"):
        assert getattr(alone, name).equals(getattr(shared, name))

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from equisurv import InputError
from equisurv.core.horizons import default_horizons, usable_horizons
from equisurv.core.outcome import Outcome
from equisurv.datasets.simulated import simulate_seer
from equisurv.models.encoded_rows import load_splits, save_splits
from equisurv.models.encoding import Encoder
from equisurv.models.splitting import split_cohort

SHARES = {"validation": 0.16, "test": 0.2}


def parts(split):
    return split.train, split.validation, split.test


def test_parts_are_disjoint_complete_and_stratified():
    cohort = simulate_seer(5000)
    first, second = split_cohort(cohort, [0, 1], **SHARES)
    assert sorted(np.concatenate([rows.index for rows in parts(first)])) == list(range(5000))
    assert set(first.test.index) != set(second.test.index)
    whole = np.bincount(2 * cohort.groups.cat.codes + cohort.event)
    for rows, share in zip(parts(first), (0.64, 0.16, 0.2), strict=True):
        np.testing.assert_allclose(
            np.bincount(2 * rows.group + rows.outcome.event), share * whole, atol=2
        )


def test_one_patient_is_never_on_two_sides():
    patient = np.random.default_rng(0).integers(0, 300, 1000)
    cohort = replace(simulate_seer(1000), extras=pd.DataFrame({"patient": patient}))
    for split in split_cohort(cohort, range(3), **SHARES):
        assert sum(len(set(patient[rows.index])) for rows in parts(split)) == len(set(patient))


def test_test_rows_affect_neither_encoding_nor_horizons():
    cohort = simulate_seer(600)
    (before,) = split_cohort(cohort, [0], **SHARES)
    cohort.covariates.loc[before.test.index, "age"] = 1000
    cohort.time[before.test.index] *= 50
    (after,) = split_cohort(cohort, [0], **SHARES)
    assert (after.encoder, after.horizons) == (before.encoder, before.horizons)
    assert len(after.test) == 120


def test_a_rare_level_leaves_all_splits_one_shape(tmp_path):
    cohort = simulate_seer(200)
    cohort.covariates.insert(0, "site", ["rare"] + ["a", "b"] * 99 + ["a"])
    splits = split_cohort(cohort, range(8), **SHARES)
    assert {len(split.encoder[0]["levels"]) for split in splits} == {2, 3}
    save_splits(tmp_path / "splits", splits)
    for split in load_splits(tmp_path / "splits"):
        assert split.widths[0] == 3
        assert (split.train.x[:, :3].sum(axis=1) == 1).all()
        assert split.train.x[:, 3].std() == pytest.approx(1)


def test_the_papers_encoder_imputes_from_training_rows():
    train = pd.DataFrame(
        {"dose": [1, 3, 8, None], "arm": ["a", "b", "b", None], "flag": [True, False] * 2}
    )
    encoder = Encoder.from_json(Encoder.fit(train).to_json())
    new = pd.DataFrame({"flag": [1, 0], "arm": ["z", "a"], "dose": [None, 3]})
    encoded = encoder.transform(new)
    assert encoded[0, 0] == encoded[1, 0]
    np.testing.assert_array_equal(encoded[:, 1:], [[0, 1, 1], [1, 0, -1]])


def test_default_horizons_stop_short_of_the_end_of_follow_up():
    time = np.append(np.arange(1, 41.0), np.full(60, 365))
    horizons = default_horizons(time)
    assert len(horizons) == 3
    assert horizons.max() < 365


def test_a_late_horizon_is_named_with_the_usable_range():
    with pytest.raises(InputError, match=r"horizon 9\. Usable horizons run from 1 to just under 9"):
        usable_horizons([2, 9], Outcome.of(np.array([1.0, 5, 9]), np.ones(3, bool)))
    assert usable_horizons([9], Outcome.of(np.array([1.0, 9]), np.array([True, False]))) == [9]

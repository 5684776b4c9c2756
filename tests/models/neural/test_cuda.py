import numpy as np
import pytest
import torch
from helpers import fit, small_splits

from equisurv.models.neural.stack import Stack

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA card")

MODELS = [
    {"activation": "selu", "dropout": 0.4, "penalty": "individual", "targets": "jackknife"},
    {"network": "additive", "penalty": "group", "n_members": 2},
    {"network": "additive", "penalty": "censoring_group", "weighting": "censoring"},
    {"loss": "interval", "dropout": 0.1, "averaging": 0.9},
    {"loss": "cox", "penalty": "hazard_individual", "weight_decay": 0.1},
    {"network": "combined", "ranking": 0.1, "dropout": 0.1},
    {"weighting": "group_dro", "penalty": "equal_odds_means"},
    {"weighting": "chi_square"},
    {"weighting": "balanced", "penalty": "equal_odds_mmd"},
    {"penalty": "equal_odds_adversary"},
    {"penalty": "representation_adversary"},
]


def predictions(device, **settings):
    fits = fit(small_splits(1500, (0, 1, 2)), device, **settings)
    return np.stack([each.model.survival(each.split.test.x) for each in fits])


@pytest.mark.parametrize("settings", MODELS)
def test_cuda_follows_the_cpu(settings):
    """Both draw the same batches and masks, so only rounding separates them."""
    cpu, cuda = (predictions(device, max_epochs=2, **settings) for device in ("cpu", "cuda"))
    assert np.abs(cpu - cuda).mean() < 1e-3


@pytest.mark.parametrize("settings", MODELS)
def test_cuda_repeats_itself_while_replicas_stop(settings):
    runs = [predictions("cuda", max_epochs=15, patience=2, **settings) for _ in range(2)]
    np.testing.assert_array_equal(*runs)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("settings", MODELS)
def test_a_step_sends_nothing_back_to_the_host(monkeypatch, settings):
    step, checked = Stack._step, []

    def watched(stack, draw):
        # The first step uploads constants.
        torch.cuda.set_sync_debug_mode("error" if checked else "default")
        step(stack, draw)
        torch.cuda.set_sync_debug_mode("default")
        checked.append(draw.is_cuda)

    monkeypatch.setattr(Stack, "_step", watched)
    predictions("cuda", max_epochs=2, **settings)
    assert checked == [True] * 3  # two eager steps and the capture; the rest are replays

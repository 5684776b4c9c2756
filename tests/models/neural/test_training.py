import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import fit, small_splits

from equisurv import InputError, metrics
from equisurv.models.neural.additive import Additive
from equisurv.models.neural.batch import Batch, Pool
from equisurv.models.neural.networks import Output
from equisurv.models.neural.objective import Objective, cox_loss
from equisurv.models.neural.penalties import PENALTIES
from equisurv.models.neural.pruning import PrunedStack
from equisurv.models.neural.stack import Replica, Stack
from equisurv.models.neural.trainer import resolve_device
from equisurv.models.spec import ModelSpec

MEASURES = {
    "individual": lambda s, r: metrics.individual_fairness(s, r["x"]),
    "group": lambda s, r: metrics.group_fairness(s, r["group"]),
    "censoring_individual": lambda s, r: metrics.censoring_individual_fairness(
        s, r["x"], r["time"], r["event"]
    ),
    "censoring_group": lambda s, r: metrics.censoring_group_fairness(
        s, r["x"], r["time"], r["event"], r["group"]
    ),
}


def random_batch(rows, seed=0, **fixed):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.normal(size=(rows, 4)),
        "time": rng.integers(0, 6, rows),
        "target": rng.random((rows, 3)),
    }
    columns = {name: values.astype(np.float32) for name, values in columns.items()}
    columns |= {"event": rng.random(rows) < 0.5, "group": rng.integers(0, 3, rows)} | fixed
    return columns, Batch(Pool([columns], 4, torch.device("cpu")), torch.arange(rows)[None])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MEASURES)
def test_a_penalty_equals_its_measure(name, seed):
    columns, batch = random_batch(60, seed)
    survival = columns["target"] * 0.1
    value = PENALTIES[name](torch.tensor(survival.T[None]), batch, 0.01)
    assert value.item() == pytest.approx(MEASURES[name](survival, columns), rel=1e-4)


@pytest.mark.parametrize("name", ["individual", "hazard_individual"])
def test_hinge_values_and_gradients_equal_plain_autograd(name):
    columns, batch = random_batch(40)
    values = torch.tensor(columns["target"].T[None] * 0.1, requires_grad=True)
    units = torch.nn.functional.normalize(torch.tensor(columns["x"]))
    distance, share = (
        (1 - units @ units.T, 1) if name == "individual" else (torch.cdist(units, units), 0.5)
    )
    i, j = torch.triu_indices(40, 40, 1)
    plain = (
        share * torch.relu((values[..., i] - values[..., j]).abs() - 0.01 * distance[i, j]).mean()
    )
    fast = PENALTIES[name](values, batch, 0.01).sum()
    torch.testing.assert_close(PENALTIES[name](values.detach(), batch, 0.01).sum(), plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, values)[0] for each in (fast, plain)))


def test_cox_loss_is_the_breslow_partial_likelihood():
    columns, batch = random_batch(30)
    score, time, event = columns["x"][:, 0], columns["time"], columns["event"]
    terms = [
        np.log(np.exp(score[time >= time[row]]).sum()) - score[row] for row in np.flatnonzero(event)
    ]
    loss = cox_loss(torch.tensor(score[None, :, None]), batch["time"], batch["event"])
    assert loss.item() == pytest.approx(np.mean(terms), rel=1e-5)


@pytest.mark.parametrize(
    "part",
    [{"penalty": name} for name in [*PENALTIES, "representation_adversary"]]
    + [{"weighting": "group_dro"}, {"weighting": "chi_square"}, {"ranking": 1}],
)
@pytest.mark.parametrize(
    ("rows", "fixed"),
    [
        (1, {}),
        (8, {"event": np.zeros(8, bool)}),
        (8, {"event": np.ones(8, bool)}),
        (8, {"group": np.ones(8, int)}),
    ],
)
def test_degenerate_batches_keep_the_objective_finite(part, rows, fixed):
    is_cox = part.get("penalty", "").startswith("hazard")
    spec = ModelSpec(loss="cox" if is_cox else "pseudo", **part)
    outputs = (
        torch.linspace(-3, 3, rows * 3).view(1, rows, 3)[..., : 1 if is_cox else 3].requires_grad_()
    )
    objective = Objective(spec, torch.ones(1), torch.zeros(1, 4))
    value = objective.on_batch(Output(outputs, outputs), random_batch(rows, **fixed)[1])
    assert value.isfinite().all()
    assert torch.autograd.grad(value.sum(), outputs)[0].isfinite().all()


def test_one_group_has_no_group_penalty():
    columns, batch = random_batch(9, group=np.ones(9, int))
    assert PENALTIES["group"](torch.tensor(columns["target"].T[None]), batch, 0.01).item() == 0


@pytest.mark.parametrize("network", ["mlp", "additive"])
@pytest.mark.parametrize("name", MEASURES)
def test_each_penalty_lowers_its_measure_on_test_rows(name, network):
    weights = [0, 4 if name == "censoring_group" else 1.5]
    fits = fit(small_splits(3000), network=network, penalty=name, fairness_weights=weights)
    test = fits[0].split.test
    columns = test.arrays() | {"event": test.outcome.event}
    plain, fair = (MEASURES[name](each.model.survival(test.x), columns) for each in fits)
    assert fair < 0.7 * plain


def test_contributions_and_bias_add_up_to_the_logit():
    (result,) = fit(small_splits(), network="additive", n_members=3)
    split, model = result.split, result.model.centred_on(result.split.train.x)
    total = model.intercept + model.contributions(split.test.x).sum(axis=1)
    np.testing.assert_allclose(total, model.outputs(split.test.x), atol=1e-5)
    np.testing.assert_allclose(model.contributions(split.train.x).mean(axis=0), 0, atol=1e-6)


def test_a_contribution_depends_on_its_own_covariate_alone():
    (result,) = fit(small_splits(), network="additive", max_epochs=1)
    x, model = result.split.test.x, result.model.centred_on(result.split.train.x)
    for covariate, stop in enumerate(np.cumsum(model.widths)):
        columns, changed = slice(stop - model.widths[covariate], stop), x.copy()
        changed[:, columns] = x[::-1, columns]
        moved = (
            np.abs(model.contributions(changed) - model.contributions(x)).max(axis=(0, 2)) > 1e-6
        )
        assert np.flatnonzero(moved).tolist() == [covariate]


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.3, "penalty": "individual"},
        {"network": "additive"},
        {"loss": "cox", "averaging": 0.9},
    ],
)
def test_a_replica_trains_as_it_would_alone(settings):
    splits = small_splits(600, (0, 1, 2))
    together = fit(splits, max_epochs=12, patience=2, **settings)
    assert len({each.best_epochs[0] for each in together}) > 1
    for split, stacked in zip(splits, together, strict=True):
        (alone,) = fit([split], max_epochs=12, patience=2, **settings)
        assert alone.best_epochs == stacked.best_epochs
        x = split.test.x
        np.testing.assert_allclose(alone.model.survival(x), stacked.model.survival(x), atol=2e-3)


def test_the_best_epochs_weights_are_kept():
    (long,) = fit(small_splits(600), max_epochs=30, patience=None)
    assert long.best_epochs[0] < 30
    (short,) = fit(small_splits(600), max_epochs=long.best_epochs[0], patience=None)
    np.testing.assert_array_equal(
        *(each.model.survival(each.split.test.x) for each in (long, short))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"network": "linear", "loss": "cox", "solver": "newton"},
        {"network": "linear", "loss": "cox", "penalty": "hazard_individual"},
        {"loss": "cox"},
        {"loss": "interval"},
        {"targets": "jackknife", "weighting": "censoring"},
        {"network": "additive"},
        {"network": "combined", "ranking": 0.1, "dropout": 0.1},
    ],
)
def test_every_kind_of_model_recovers_the_simulated_truth(settings):
    from equisurv.datasets.simulated import simulate_seer, true_survival

    (result,) = fit(small_splits(6000), max_epochs=10, **settings)
    test = result.split.test
    truth = true_survival(simulate_seer(6000).covariates.iloc[test.index], result.split.horizons)
    survival = result.model.survival(test.x)
    assert (np.diff(survival) <= 0).all()
    assert np.abs(survival - truth).mean() < 0.4 * np.abs(truth - truth.mean(axis=0)).mean()


def test_a_loss_that_is_not_finite_stops_the_fit():
    with pytest.raises(InputError, match="stopped being finite in epoch 1"):
        fit(small_splits(600), learning_rate=1e30)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a card")
def test_asking_for_cuda_without_it_is_a_clear_error():
    with pytest.raises(InputError, match="device is 'cuda', but torch"):
        resolve_device("cuda")


def test_the_trainer_needs_no_r_scikit_survival_or_snakemake():
    code = (
        "import sys, equisurv.models.solvers;"
        "sys.exit(sorted({'rpy2', 'sksurv', 'snakemake', 'pandas'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_pruning_narrows_a_large_additive_network_and_changes_no_prediction():
    spec = ModelSpec(network="additive", hidden=(128, 64, 32), learning_rate=0.02, batch_size=20)
    columns, batch = random_batch(400)
    columns["target"] = (columns["x"][:, :3] > 0).astype(np.float32)
    pool = Pool([columns], 4, torch.device("cpu"))
    network = Additive(spec, [1] * 4, 3, [[0, 1], [2, 3]])
    replicas = [Replica(0, (seed,), 0.0) for seed in range(3)]
    plain, pruned = (kind(spec, network, replicas, pool, pool) for kind in (Stack, PrunedStack))
    plain.run_epoch()
    pruned.run_epoch()
    assert sum(map(torch.numel, pruned.current.values())) < 0.7 * sum(
        map(torch.numel, plain.current.values())
    )
    for stack in (plain, pruned):
        stack.keep(np.array([True, False, True]))
    x = batch.x.expand(2, -1, -1)
    expected = network(plain.current, x).scores
    assert torch.allclose(pruned.network(pruned.current, x).scores, expected, atol=1e-3)
    assert torch.allclose(network(pruned.snapshot(), x).scores, expected, atol=1e-3)
    for stack in (plain, pruned):
        stack.run_epoch()
    assert pruned.validation_objective() == pytest.approx(plain.validation_objective(), rel=0.05)

import subprocess

import numpy as np
import oracles
import pandas as pd
import pytest

from equisurv import InputError
from equisurv.datasets import downloads as sources
from equisurv.datasets.censoring_settings import apply_setting
from equisurv.datasets.public import load_flchain, load_seer_public, load_support
from equisurv.datasets.simulated import simulate_seer, true_survival
from equisurv.io.cohort_files import load_cohort, save_cohort
from equisurv.reporting.paper_tables import build_table

QUARTILES = [f"{kind}_q{q}" for kind in ("event", "censoring") for q in (25, 50, 75)]


@pytest.fixture(scope="module")
def flchain():
    return load_flchain()


def downloaded(load, **options):
    try:
        return load(**options)
    except InputError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip("the cohort cannot be downloaded here")


def described(number, cohort):
    rows = build_table(number, pd.DataFrame(), {"cohort": cohort}, False).numbers
    return rows.assign(censored_share=(100 * rows["censored_share"]).round())


def test_flchain_matches_table_5(flchain):
    row = described(5, flchain).iloc[0]
    assert row[["n", "covariates", "censored", "censored_share"]].tolist() == [6521, 8, 4562, 70]
    # The paper prints four significant digits for FLChain, so 4121.5 stands there as 4122.
    printed = [float(f"{value:.4g}") for value in row[QUARTILES]]
    assert printed == [907.5, 2084, 3245, 4122, 4621, 4855]


def test_support_matches_tables_5_and_6():
    support = downloaded(load_support, after_baseline=True)
    row = described(5, support).iloc[0]
    assert row[["n", "covariates", "censored", "censored_share"]].tolist() == [8950, 32, 2863, 32]
    assert row[QUARTILES].tolist() == [14, 58, 253, 622, 916, 1533.5]
    assert described(6, support)[
        ["group", "n", "censored_share", *QUARTILES]
    ].to_numpy().tolist() == [
        ["white", 7190, 31, 14, 60, 259, 622, 917, 1547],
        ["black", 1391, 35, 13, 49, 226, 608, 902.5, 1511.5],
        ["asian", 79, 27, 7.25, 41.5, 157.25, 727, 864, 1599],
        ["hispanic", 290, 40, 18, 59, 229, 649, 958, 1430],
    ]


def test_support_leaves_out_later_covariates_by_default():
    assert not {"slos", "avtisst"} & set(downloaded(load_support).covariates)


def test_public_seer_extract():
    cohort = downloaded(load_seer_public)
    assert (len(cohort), cohort.event.sum()) == (4024, 616)
    assert "Single" in cohort.covariates["marital_status"].cat.categories


def test_simulation_is_near_table_6():
    cohort = simulate_seer()
    rows = described(6, cohort)
    assert cohort.covariates.shape == (25319, 13)
    assert rows["n"].tolist() == [13807, 2889, 6207, 2416]
    np.testing.assert_allclose(rows["censored_share"], [75, 65, 79, 76], atol=2)
    published = [
        [10, 19, 37, 33, 86, 150],
        [9, 16, 29, 29, 81, 146],
        [11, 19, 34, 22, 67, 131],
        [11, 19, 35, 29, 81, 152],
    ]
    np.testing.assert_allclose(rows[QUARTILES], published, rtol=0.12)


@pytest.mark.parametrize(("dependence", "is_biased"), [(0, False), (1, True)])
def test_kaplan_meier_finds_the_simulated_truth_unless_censoring_depends_on_risk(
    dependence, is_biased
):
    cohort = simulate_seer(40_000, seed=3, dependent_censoring=dependence)
    error = (
        oracles.kaplan_meier(cohort.time, cohort.event, 60)
        - true_survival(cohort.covariates, [60]).mean()
    )
    assert error > 0.02 if is_biased else abs(error) < 0.006


def test_a_cohort_survives_saving(flchain, tmp_path):
    save_cohort(flchain, tmp_path / "cohort.parquet")
    loaded = load_cohort(tmp_path / "cohort.parquet")
    pd.testing.assert_frame_equal(loaded.covariates, flchain.covariates)
    pd.testing.assert_frame_equal(loaded.protected, flchain.protected)
    assert loaded.about == flchain.about
    assert (loaded.y == flchain.y).all()


@pytest.mark.parametrize(
    ("setting", "male", "female"),
    [
        ("uncensored", (500, 0), (500, 0)),
        ("increment_all", (500, 500), (500, 500)),
        ("increment_majority", (500, 500), (500, 0)),
        ("increment_minority", (500, 0), (500, 500)),
        ("induced_majority", (250, 250), (500, 0)),
        ("induced_minority", (500, 0), (250, 250)),
    ],
)
def test_settings_change_one_sample(flchain, setting, male, female):
    sizes = {"events": 500, "added": 500, "induced": 250, "seed": 0}
    sample, base = (apply_setting(flchain, name, **sizes) for name in (setting, "uncensored"))
    for name, expected in (("male", male), ("female", female)):
        event = sample.event[sample.groups == name]
        assert (event.sum(), (~event).sum()) == expected
    from_base = sample.event | setting.startswith("induced")
    np.testing.assert_array_equal(sample.time[from_base], base.time)


def test_figure_1_shortens_only_the_induced_times(flchain):
    sizes = {"events": 500, "added": 1, "induced": 250, "seed": 0}
    kept, cut = (
        apply_setting(flchain, "induced_majority", shorten=s, **sizes) for s in (False, True)
    )
    np.testing.assert_array_equal(cut.time < kept.time, ~kept.event)


def test_a_setting_larger_than_the_cohort_is_refused(flchain):
    with pytest.raises(InputError, match="need 5,000 events in group 'female'"):
        apply_setting(flchain, "uncensored", events=5000, added=1, induced=1, seed=0)


def test_a_failed_download_says_how_to_supply_the_file(monkeypatch, tmp_path):
    monkeypatch.setenv("EQUISURV_CACHE", str(tmp_path))
    failure = subprocess.CompletedProcess([], 1, "", "ERROR: no route")
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: failure)
    with pytest.raises(InputError, match=r"no route.*by hand.*support2\.csv"):
        sources.fetch("support")


def test_a_cached_file_with_another_hash_is_refused_and_kept(monkeypatch, tmp_path):
    monkeypatch.setenv("EQUISURV_CACHE", str(tmp_path))
    (tmp_path / "seer.csv").write_text("mine")
    with pytest.raises(InputError, match="not the expected file"):
        sources.fetch("seer_public")
    assert (tmp_path / "seer.csv").read_text() == "mine"

import os
import re

import pandas as pd
import pytest
from commands import BIN, CHECKOUT, call

from equisurv.core.names import PAPER_MODELS
from equisurv.stats import prodlim

pytestmark = pytest.mark.workflow


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick")
    no_download = os.environ | {"EQUISURV_CACHE": str(folder / "cache"), "PIP_NO_INDEX": "1"}
    output = call("reproduce", "--quick", cwd=folder, env=no_download)
    assert "steps done" in output
    assert output.strip().endswith(str(folder / "results/quick/report.html"))
    return folder / "results/quick"


def test_every_model_has_every_measure_overall_and_in_each_group(out):
    metrics = pd.read_csv(out / "metrics.csv")
    assert list(metrics) == ["cohort", "setting", "model", "seed", "group", "metric", "value"]
    original = metrics.query("setting == 'original'")
    assert tuple(original["model"].unique()) == PAPER_MODELS
    assert original["value"].between(0, 1).all()
    wide = original.pivot(index=["group", "model"], columns="metric", values="value")
    assert wide.loc["all"].shape == (10, 8)
    assert wide.loc["all", "cindex"].min() > 0.7
    shares = wide.loc["sex=female", "f_cg"] + wide.loc["sex=male", "f_cg"]
    pd.testing.assert_series_equal(shares, wide.loc["all", "f_cg"])


def test_tables_and_comparison_show_the_metrics(out):
    value = (
        pd.read_csv(out / "metrics.csv")
        .query("setting == 'original' and model == 'FIDP' and group == 'all' and metric == 'f_i'")[
            "value"
        ]
        .item()
    )
    assert pd.read_csv(out / "tables/table1.csv").set_index("model").loc[
        "FIDP", "f_i"
    ] == pytest.approx(value, abs=1e-6)
    comparison = pd.read_csv(out / "comparison.csv")
    assert len(comparison) == 1056
    row = comparison.query(
        "table == 1 and cohort == 'flchain' and model == 'FIDP' and metric == 'f_i'"
    ).iloc[0]
    assert (row["published"], row["reproduced"]) == (0.164, round(value, 4))
    assert comparison.query("cohort == 'seer'")["reproduced"].isna().all()
    assert pd.read_csv(out / "claims.csv")["cases"].iloc[0] == 4 * 5  # models, and measures


def test_outputs_exist_and_are_labelled_as_a_trial(out):
    for number in range(1, 7):
        assert all(
            "Trial run" in (out / f"tables/table{number}.{suffix}").read_text()
            for suffix in ("csv", "md", "tex")
        )
    for number in range(1, 4):
        assert (out / f"figures/figure{number}.pdf").read_bytes().startswith(b"%PDF")
    page = (out / "report.html").read_text()
    assert "Trial run" in page
    assert page.count('src="data:image/png') == 4
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert ("from prodlim" if prodlim.is_available() else "built-in exact jackknife") in page
    assert str(out) not in page


def test_the_trade_off_study_is_part_of_it(out):
    frontier = pd.read_csv(out / "frontier.csv")
    assert list(frontier)[:4] == ["cohort", "method", "weight", "seed"]
    curve = frontier.query("method in ('ensemble', 'rank_map')").sort_values("weight")
    assert curve["f_i"].is_monotonic_decreasing
    assert curve["cindex"].max() - curve["cindex"].min() < 0.002
    metrics = pd.read_csv(out / "metrics.csv").query(
        "setting == 'original' and model == 'FIDP' and group == 'all'"
    )
    own = frontier.set_index("method").loc["FIDP"]
    assert own[metrics["metric"]].tolist() == pytest.approx(metrics["value"].tolist(), abs=1e-7)
    groups = pd.read_csv(out / "trade_off/groups.csv").query("group == 'all' and metric == 'brier'")
    both = groups.merge(frontier, on=["method", "weight"])
    assert len(both) > 5
    assert both["after"].tolist() == pytest.approx(both["brier"].tolist(), abs=1e-7)


def test_plain_snakemake_shares_the_results_and_can_report(out):
    options = {"program": "snakemake", "cwd": CHECKOUT}
    arguments = ["--directory", out, "--config", "quick=true"]
    assert "Nothing to be done" in call("--cores", "2", *arguments, **options)
    assert "good condition" in call("--lint", *arguments, **options)
    call("--report", out.parent / "snakemake.html", *arguments, **options)
    assert "figure1.png" in (out.parent / "snakemake.html").read_text()


@pytest.mark.parametrize("method", ["plain", "conda"])
def test_snakemake_gives_the_same_metrics_with_the_interpreter_that_it_should(
    out, tmp_path, method
):
    arguments = ["metrics.csv", "--cores", 2, "--directory", tmp_path, "--config", "quick=true"]
    python, variables = BIN, os.environ
    if method == "conda":
        conda = BIN.parent / "conda/bin"
        if not conda.exists():
            pytest.skip("`make test` installs conda where it has micromamba, mamba or conda")
        arguments, python = [*arguments, "--sdm", "conda"], tmp_path / ".snakemake/conda"
        variables = os.environ | {"PATH": f"{conda}:{os.environ['PATH']}", "PIP_COMPILE": "0"}
    call(*arguments, program="snakemake", cwd=CHECKOUT, env=variables)
    assert (tmp_path / "metrics.csv").read_bytes() == (out / "metrics.csv").read_bytes()
    logs = [log.read_text() for log in tmp_path.glob("logs/*/**/*.log")]
    assert len(logs) > 30
    assert all(f"Done by {python}/" in log for log in logs)


def test_the_search_of_appendix_a3(out):
    config = out.parent / "search.yaml"
    config.write_text(
        "tuning: {models: [FIDP], alphas: [0.01], fairness_weights: [0, 0.05, 3], tolerance: 0.01}"
    )
    call("reproduce", "--quick", "--config", config, "--out", out, "--", "tune")
    table = pd.read_csv(out / "tuning.csv").set_index("fairness_weight")
    assert table["f_i"].idxmin() == 3
    (chosen,) = table.index[table["chosen"]]
    assert chosen != 3
    assert table.loc[chosen, "brier"] <= table.loc[0, "brier"] + 0.01

import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from commands import BIN, CHECKOUT
from helpers import require_r

from equisurv.studies.resolving import read_config, resolve

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), names := {})
    assert "es" in names


@pytest.mark.workflow
def test_the_guide_to_ones_own_data_runs(tmp_path):
    script = "\n".join(blocks(CHECKOUT / "docs/own-data.md", "sh"))
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
    )
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert (list(predictions), len(predictions)) == (
        ["survival_1825", "survival_3650", "status"],
        6521,
    )


@pytest.mark.workflow
def test_the_tutorial_goes_from_rotterdam_to_gbsg(tmp_path):
    require_r()
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    script = "\n".join(blocks(CHECKOUT / "docs/validation.md", "sh"))
    script += "equisurv run rotterdam.csv --time days --event relapse --protected meno --site size"
    script += " --model CPH --model DeepPseudo --quick --threshold f1 --horizon 1826 --out sites/"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)
    names = "study/audit.csv", "validation/development.csv", "validation/audit.csv"
    study, kept, new = (
        pd.read_csv(tmp_path / name)
        .query("attribute == 'all'")
        .set_index(["model", "metric"])
        .sort_index()
        for name in names
    )
    np.testing.assert_allclose(
        kept["estimate"].dropna(), study["estimate"].loc[kept["estimate"].dropna().index]
    )
    assert new.loc[("CPH", "observed_minus_expected"), "note"] == "flagged"
    assert new.loc[("SplineCox", "observed_minus_expected"), "estimate"] == pytest.approx(
        0.04, abs=0.01
    )
    assert (
        "calibration of SplineCox is inconclusive"
        in (tmp_path / "validation/report.html").read_text()
    )
    sites = pd.read_csv(tmp_path / "sites/site_performance.csv").query("model == 'CPH'")
    assert sites.query("metric == 'n'")["estimate"].sum() == 2982
    assert list(sites["group"].unique()) == ["<=20", "20-50", ">50", "(pooled)", "(a new site)"]


@pytest.mark.workflow
def test_the_example_of_competing_risks_gives_its_figures(tmp_path):
    require_r()
    (script,) = blocks(CHECKOUT / "docs/designs.md", "sh")
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    net = script.replace("--competing-column death", "--censor-other-causes --quick")
    for commands, column, risk in ((script, "risk_240", 0.10), (net, "net_risk_240", 0.21)):
        (folder := tmp_path / column).mkdir()
        subprocess.run(["bash", "-ec", commands], cwd=folder, env=environment, check=True)
        assert pd.read_csv(folder / "risks.csv")[column].mean() == pytest.approx(risk, abs=0.02)
    audit = pd.read_csv(tmp_path / "risk_240/mgus2/audit.csv")
    means = audit.query("group == 'all' and horizon == 240 and metric in ('observed', 'expected')")
    assert means["estimate"].between(0.09, 0.11).all()
    for name in ("report.html", "tables/models.md"):
        assert "net risk" in (folder / "mgus2" / name).read_text()


def test_the_example_config_is_valid(tmp_path):
    (tmp_path / "config.yaml").write_text(blocks(CHECKOUT / "docs/configuration.md", "yaml")[0])
    assert (
        resolve(read_config(tmp_path / "config.yaml"), tmp_path).models["GroupFairNAM"].penalty
        == "group"
    )


def test_the_graph_names_every_rule_with_work_to_do():
    rules = "".join(path.read_text() for path in CHECKOUT.glob("workflow/rules/*.smk"))
    drawn = set(re.findall(r"\w+_\w+", blocks(CHECKOUT / "docs/workflow.md", "mermaid")[0]))
    assert drawn == set(re.findall(r"^rule (\w+):", rules, re.MULTILINE)) - {
        "tune",
        "tables_and_figures",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ], link

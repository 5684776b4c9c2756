import json

import pandas as pd
import pytest
from commands import call, patients

import equisurv as es
from equisurv.studies.prediction_files import load_held_out

pytestmark = pytest.mark.workflow

ROLES = ["--time", "months", "--event", "died", "--protected", "race", "--protected", "age:65"]
HOSTILE = {"white": "<script>alert(1)</script>", "black": "=1+1", "asian": "$(touch x) {a} 5%"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "it's my {study}"
    folder.mkdir()
    frame = patients(900).assign(race=lambda rows: rows["race"].astype(str).replace(HOSTILE))
    frame.rename(columns={"stage": "stage `id` '$x'"}).to_csv(folder / "my {data}.csv", index=False)
    call(
        "run",
        "my {data}.csv",
        *ROLES,
        "--horizon",
        12,
        "--horizon",
        36,
        "--out",
        "study",
        cwd=folder,
    )
    return folder


def test_the_report_has_every_part_and_keeps_text_as_text(folder):
    page = (folder / "study/report.html").read_text()
    for heading in (
        "Recommended model: ",
        "The Cox model",
        "What was read",
        "Survival and follow-up",
        "Accuracy beside fairness",
        "What each covariate contributes",
        "Results by group",
        "TRIPOD+AI items left to the authors",
    ):
        assert heading in page
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "'=1+1" in (folder / "study/audit.csv").read_text()
    assert not list(folder.rglob("x"))
    audit = pd.read_csv(folder / "study/audit.csv").query("attribute == 'all' and metric == 'n'")
    assert set(audit["estimate"]) == {900}


def test_saved_models_predict_from_the_command_line_and_the_library(folder):
    call("predict", "study/models/FIPNAM", "my {data}.csv", "--out", "out.csv", cwd=folder)
    model = es.load_model(folder / "study/models/FIPNAM")
    expected = model.predict_survival(pd.read_csv(folder / "my {data}.csv"))
    assert pd.read_csv(folder / "out.csv")[
        ["survival_12", "survival_36"]
    ].to_numpy() == pytest.approx(expected)
    assert (type(model), model.penalty) == (es.PseudoNAM, "individual")


def test_a_study_predicts_with_the_model_that_it_recommends(folder):
    name = json.loads((folder / "study/recommendation.json").read_text())["model"]
    assert name in ("CPH", "SplineCox")  # so few rows cannot tell them from the best
    output = call("predict", "study", "my {data}.csv", "--intervals", "--out", "a.csv", cwd=folder)
    assert f"This is {name}, which the study recommends" in output
    found, rows = pd.read_csv(folder / "a.csv"), pd.read_csv(folder / "my {data}.csv")
    expected = es.load_model(folder / "study/models" / name).predict_risk(rows)[:, 1]
    assert found["risk_36"].to_numpy() == pytest.approx(expected)
    assert found["risk_36"].between(found["risk_lower_36"], found["risk_upper_36"]).all()
    arguments = ["study/models/SuperLearner", "my {data}.csv", "--intervals", "--out", "b.csv"]
    assert "gives no intervals" in call("predict", *arguments, cwd=folder, expect=2)


@pytest.mark.filterwarnings("ignore:.*outside its usual range")
def test_a_regression_is_trained_on_all_but_the_tested_rows(folder):
    work, rows = folder / "study/work/cohort/original", pd.read_csv(folder / "my {data}.csv")
    x, y = rows.drop(columns=["months", "died"]), es.outcome(rows["months"], rows["died"])
    for fit in load_held_out([work / "CPH/predictions.safetensors"], [work / "splits.safetensors"]):
        is_tested = rows.index.isin(fit.split.test.index)
        model = es.CoxPH(horizons=[12, 36]).fit(x[~is_tested], y[~is_tested])
        assert fit.test.risk == pytest.approx(model.predict_risk(x[is_tested]), abs=1e-4)


def test_check_writes_nothing(folder):
    before = set(folder.iterdir())
    output = call("run", "my {data}.csv", *ROLES, "--check", cwd=folder)
    assert "Median follow-up" in output
    assert "(Riley et al., BMJ 2020)" in output
    assert set(folder.iterdir()) == before


def test_an_edited_config_reruns_its_part_and_is_never_overwritten(folder):
    config = folder / "study/config.yaml"
    assert call("run", "--config", config).startswith("Nothing to do")
    edited = config.read_text().replace("solver: newton", "solver: newton\n    ridge: 5", 1)
    config.write_text(edited)
    fitting = [
        line
        for line in call("run", "--config", config, "--dry-run").splitlines()
        if "_model " in line
    ]
    assert len(fitting) == 3 and all("CPH" in line for line in fitting)
    assert "has been edited" in call(
        "run", "my {data}.csv", *ROLES, "--out", "study", cwd=folder, expect=2
    )
    assert config.read_text() == edited


def test_settings_and_a_budget(tmp_path):
    patients(1200).to_parquet(tmp_path / "data.parquet")
    options = ["--model", "fidp", "--censoring-settings", "--budget", "f_i:brier=0.005", "--quick"]
    call("run", "data.parquet", *ROLES[:6], *options, "--out", "study", cwd=tmp_path)
    assert "induced_majority" in set(pd.read_csv(tmp_path / "study/metrics.csv")["setting"])
    (chosen,) = pd.read_csv(tmp_path / "study/trade_off/budgets.csv")["f_i"]
    assert (
        chosen
        < pd.read_csv(tmp_path / "study/frontier.csv").query("method == 'ensemble'")["f_i"].item()
    )
    assert "Mitigation, and what it costs" in (tmp_path / "study/report.html").read_text()


def test_a_seer_export_runs_in_the_papers_study(tmp_path):
    frame = patients(600)
    races = {
        "white": "Non-Hispanic White",
        "black": "Non-Hispanic Black",
        "asian": "Non-Hispanic Asian or Pacific Islander",
        "hispanic": "Hispanic (All Races)",
    }
    export = {
        "Age recode with single ages and 85+": frame["age"].map(
            lambda age: "85+ years" if age >= 85 else f"{age:02.0f} years"
        ),
        "Race and origin recode (NHW, NHB, NHAIAN, NHAPI, Hispanic)": frame["race"].map(races),
        "Derived AJCC Stage Group": frame["stage"],
        "Survival months": frame["months"].map("{:04.0f}".format),
        "SEER cause-specific death classification": frame["died"].map(
            {0: "Alive or dead of other cause", 1: "Dead (attributable to this cancer dx)"}
        ),
    }
    pd.DataFrame(export).to_csv(
        tmp_path / "export.txt", sep="\t", index=False, lineterminator="\r\n"
    )
    (tmp_path / "study.yaml").write_text(
        "seer_export: export.txt\nseeds: [0]\ncohorts: [seer]\nmodels: [CPH]\n"
        "trade_off: {cohorts: []}"
    )
    call("reproduce", "--config", "study.yaml", "--out", "out", cwd=tmp_path)
    compared = pd.read_csv(tmp_path / "out/comparison.csv").dropna(subset="reproduced")
    assert (set(compared["cohort"]), len(compared)) == ({"seer"}, 8)
    assert (
        pd.read_csv(tmp_path / "out/tables/table6.csv")["n"].tolist()
        == frame["race"].value_counts(sort=False).tolist()
    )

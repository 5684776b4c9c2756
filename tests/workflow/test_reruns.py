"""Exactly the affected jobs run again. Edits are made in a copy of the checkout."""

import os
import shutil
import time

import pytest
import yaml
from commands import CHECKOUT, call, patients, small_config

pytestmark = pytest.mark.workflow

RESULTS = {"collect_metrics", "write_tables", "draw_figure 3", "compare_with_paper", "write_report"}
PROVENANCE = {"record_provenance"}


def steps(rule, *models, cohort="mine"):
    return {f"{rule} {cohort} original {model}" for model in models}


def fits(*models, cohort="mine"):
    rules = {model: "train_model" if "NAM" in model else "train_small_model" for model in models}
    trained = {f"{rule} {cohort} original {model}" for model, rule in rules.items()}
    return trained | steps("evaluate_model", *models, cohort=cohort)


def whole(cohort):
    early = {
        f"read_cohort {cohort}" if cohort == "mine" else f"build_cohort {cohort}",
        f"split_cohort {cohort} original",
        f"build_targets {cohort} original jackknife",
    }
    return early | fits("FIDP", "FIPNAM", cohort=cohort)


class Workspace:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"

    def run(self, *arguments, **options):
        environment = os.environ | {"PYTHONPATH": str(self.folder / "src")}
        return call(
            "reproduce",
            "--config",
            self.folder / "study.yaml",
            "--out",
            self.out,
            *arguments,
            env=environment,
            **options,
        )

    def pending(self):
        """What a dry run would do, and why."""
        return dict(line.split(": ", 1) for line in self.run("--dry-run").splitlines()[:-1])

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reruns") / "live"
    for name in ("src", "scripts", "workflow", "profiles", "envs", "configs"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(CHECKOUT / name, folder)
    small_config(folder)
    Workspace(folder).run()
    return folder, shutil.copytree(folder, folder.with_name("pristine"))


@pytest.fixture
def space(finished):
    folder, pristine = finished
    shutil.rmtree(folder)
    return Workspace(shutil.copytree(pristine, folder))


def test_touch_comments_and_reordered_keys_rerun_nothing(space):
    space.edit(
        "src/equisurv/models/neural/stack.py", "import torch\n", "import torch  # a remark\n\n"
    )
    space.edit(
        "src/equisurv/metrics/concordance.py", "Comparing each event", "Comparing every event"
    )
    space.edit("workflow/rules/models.smk", "rule train_model:", "# a remark\nrule train_model:")
    for name in ("study.yaml", "config.yaml"):
        path = space.folder / name
        config = yaml.safe_load(path.read_text())
        config["models"] = dict(reversed(config["models"].items()))
        path.write_text(
            "# a remark\n" + yaml.safe_dump(dict(reversed(config.items())), sort_keys=False)
        )
    later = time.time() + 5
    for path in [
        space.folder / "mine.csv",
        *space.folder.rglob("*.py"),
        *space.out.rglob("*.safetensors"),
    ]:
        os.utime(path, (later, later))
    assert space.pending() == {}
    assert space.run().startswith("Nothing to do")


def test_plotting_code_reruns_the_figures_and_the_report(space):
    space.edit("src/equisurv/reporting/style.py", '"font.size": 8', '"font.size": 9')
    assert space.pending() == {
        "draw_figure 3": "its code changed",
        "write_report": "an earlier step runs",
    }


def test_a_template_reruns_the_report(space):
    space.edit("src/equisurv/reporting/templates/base.html", "16px", "17px")
    assert set(space.pending()) == {"write_report"}


def test_evaluation_code_reruns_no_training(space):
    space.edit("src/equisurv/metrics/concordance.py", "no comparable pair", "no pair")
    assert set(space.pending()) == steps("evaluate_model", "FIDP", "FIPNAM") | RESULTS


def test_trainer_code_reruns_training_onward(space):
    space.edit("src/equisurv/models/neural/stack.py", "beta1=0.9", "beta1=0.8")
    assert set(space.pending()) == fits("FIDP", "FIPNAM") | RESULTS | PROVENANCE


def test_one_models_settings_rerun_that_model(space):
    space.edit("study.yaml", "max_epochs: 3", "max_epochs: 1")
    pending = space.pending()
    assert set(pending) == fits("FIDP") | RESULTS | PROVENANCE
    assert pending["train_small_model mine original FIDP"] == "its settings changed"
    written = {path: path.stat().st_mtime_ns for path in space.out.rglob("predictions.*")}
    before = (space.out / "metrics.csv").read_text()
    space.run()
    assert [
        path.parent.name for path, when in written.items() if path.stat().st_mtime_ns != when
    ] == ["FIDP"]
    assert (space.out / "metrics.csv").read_text() != before


def test_an_added_model_runs_only_the_new_work(space):
    space.edit("study.yaml", "models:\n", "models:\n  DCPH:\n")
    assert set(space.pending()) == fits("DCPH") | RESULTS | PROVENANCE


def test_an_added_cohort_runs_only_the_new_work(space):
    space.edit("study.yaml", "cohorts:\n", "trade_off: {cohorts: []}\ncohorts:\n  seer_public:\n")
    assert (
        set(space.pending())
        == {"fetch_source seer_public"} | whole("seer_public") | RESULTS | PROVENANCE
    )


def test_new_bytes_rerun_the_cohort_even_under_an_old_date(space):
    patients(seed=1).to_csv(space.folder / "mine.csv", index=False)
    os.utime(space.folder / "mine.csv", (0, 0))
    pending = space.pending()
    assert set(pending) == whole("mine") | RESULTS | PROVENANCE
    assert pending["read_cohort mine"] == "its data file changed"


def test_a_librarys_version_reruns_the_steps_that_import_it(space):
    record = space.folder / "src/matplotlib-99.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: matplotlib\nVersion: 99\n")
    assert set(space.pending()) == {"draw_figure 3", "write_report"}


def test_results_that_leave_the_plan_are_removed(space):
    (space.out / "figures/mine.png").write_text("not ours")
    record = space.out / ".equisurv/deliverables.json"
    record.write_text(record.read_text().replace('"claims.csv"', '"claims.csv", "frontier.csv"'))
    (space.out / "frontier.csv").write_text("from an earlier config")
    space.edit("src/equisurv/reporting/templates/base.html", "16px", "17px")
    space.run()
    assert not (space.out / "frontier.csv").exists()
    assert (space.out / "figures/mine.png").exists()


def test_without_its_records_nothing_is_trusted(space):
    shutil.rmtree(space.out / ".snakemake")
    assert set(space.pending()) == {"start_records"} | whole("mine") | RESULTS | PROVENANCE


def test_a_failed_run_shows_the_cause_and_leaves_no_stale_result(space):
    space.edit("study.yaml", "max_epochs: 3", "learning_rate: 1e30")
    output = space.run(expect=1)
    assert "The loss stopped being finite" in output
    assert str(space.out / "logs/mine/original/FIDP/train_model.log") in output
    assert not any(
        (space.out / name).exists() for name in ("report.html", "metrics.csv", "tables/table1.md")
    )

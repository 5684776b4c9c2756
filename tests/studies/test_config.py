import pytest
from commands import CHECKOUT, call

from equisurv import InputError
from equisurv.studies.resolving import read_config, resolve


def study(text, folder):
    (folder / "config.yaml").write_text(text)
    return resolve(read_config(folder / "config.yaml"), folder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: [1]", "seed: unknown key. Did you mean 'seeds'"),
        (
            "models: {FIDP: {max_epoch: 3}}",
            "models.FIDP.max_epoch: unknown key. Did you mean 'max_epochs'",
        ),
        ("cohorts: {flchain: {censoring: {event: 3}}}", "Did you mean 'events'"),
        ("figure2: {panels: {flchain: {penalti: group}}}", "Did you mean 'penalty'"),
        ("seeds: five", "seeds: .*got 'five'"),
        ("models: {FIDP: {max_epochs: yes}}", "models.FIDP.max_epochs: .*integer"),
        ("models: {FIDP: {dropout: 1.5}}", "models.FIDP.dropout: .*less than 1"),
        ("models: {FIDP: {penalty: hazard_group}}", "does not go with the loss"),
        ("models: [FIDp]", "Did you mean 'FIDP'"),
        ("cohorts: [flchian]", "Did you mean 'flchain'"),
        ("cohorts: [seer]", "needs seer_export"),
        ("censoring_models: [FIPNAN]", "Did you mean 'FIPNAM'"),
        ("device: gpu", "'auto', 'cpu' or 'cuda'"),
        ("seeds: [1, 1]", "repeats a value"),
        ("seeds: [1]\nseeds: [2]", "'seeds' is repeated"),
        ("split: {validation: 0.5, test: 0.5}", "no training rows"),
        ("trade_off: {budgets: [fi]}", "Did you mean 'f_i'"),
        ("seer_export: nowhere.txt", "does not exist"),
        ("format: 4", "Upgrade equisurv"),
        ("models: {PseudoNAM: {fairness_weight: 1}}", "PseudoNAM.fairness_weight would do nothing"),
        ("models: {FCPH: {ridge: 5}}", "FCPH.ridge would do nothing"),
        ("- a list", "must hold keys and values"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_faulty_config_is_refused_with_the_key(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        study(text, tmp_path)


def test_a_faulty_config_starts_no_job(tmp_path):
    (tmp_path / "config.yaml").write_text("sedes: [1]")
    assert "seeds" in call("reproduce", "--config", "config.yaml", cwd=tmp_path, expect=2)
    assert not (tmp_path / "results").exists()


def test_entries_start_from_the_papers_and_list_what_runs(tmp_path):
    found = study("models: {FIDP: {learning_rate: 1e-3}, CPH: }", tmp_path)
    assert set(found.models) == {"FIDP", "CPH"}
    assert (found.models["FIDP"].learning_rate, found.models["FIDP"].dropout) == (0.001, 0.4)


@pytest.mark.parametrize("text", ["", "quick: true", "seer_export: config.yaml"])
def test_a_resolved_config_resolves_to_itself(tmp_path, text):
    first = study(text, tmp_path)
    assert resolve(first.model_dump(mode="json"), CHECKOUT) == first


def test_a_config_of_format_1_still_opens():
    folder = CHECKOUT / "tests/fixtures"
    found = resolve(read_config(folder / "config_v1.yaml"), folder)
    assert found.cohorts["cohort"].file.protected == ["race", "age:65"]
    assert found.cohorts["cohort"].horizons == [12, 36]
    assert (found.models["FIPNAM"].penalty, found.models["CPH"].solver) == ("individual", "newton")
    assert found.missing == "fill"


def test_settings_that_format_1_ignored_do_not_stop_it(tmp_path):
    found = study("format: 1\nmodels: {PseudoNAM: {fairness_weight: 1}}", tmp_path)
    assert found.models["PseudoNAM"].penalty is None


def test_a_trial_keeps_the_seer_export(tmp_path):
    assert "seer" in study("seer_export: config.yaml\nquick: true", tmp_path).cohorts


def test_a_config_of_format_2_still_opens():
    folder = CHECKOUT / "tests/fixtures"
    found = resolve(read_config(folder / "config_v2.yaml"), folder)
    file = found.cohorts["cohort"].file
    assert (found.min_group, found.missing) == (15, "model")
    assert (file.missing_values, file.where) == ({"age": ["999"]}, {"stage": ["I", "II"]})

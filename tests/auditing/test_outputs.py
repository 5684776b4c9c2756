import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest
import typer
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from equisurv.auditing.audit_result import FILES, Audit
from equisurv.cli.audit import audit
from equisurv.core.errors import InputError

COLUMNS = ["attribute", "group", "horizon", "metric", "estimate", "lower", "upper", "note"]
SCRIPT = "<script>alert(1)</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def command(patients, tmp_path):
    app = typer.Typer()
    app.command()(audit)
    patients.to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    usual = f"{tmp_path}/data.csv --protected Race --risk risk --draws 40 --out {tmp_path}/out"
    return lambda more: CliRunner().invoke(app, f"{usual} {more}", catch_exceptions=False)


def test_the_command_writes_what_the_library_returns(command, patients, survive, tmp_path):
    run = command("--time time --event event --horizon 6 --threshold 0.4")
    assert run.exit_code == 0
    assert "does not show that the model is fair" in run.output
    result = survive(patients)
    for name, frame in (("audit", result.estimates), ("gaps", result.gaps)):
        written = pd.read_csv(tmp_path / "out" / f"{name}.csv", dtype={"note": str}).fillna(
            {"note": ""}
        )
        assert list(written) == COLUMNS
        assert_frame_equal(written, frame, check_dtype=False)


def test_a_limit_sets_the_exit_status(command, tmp_path):
    assert command("--label label --max-gap equal_odds=0.9").exit_code == 0
    run = command("--label label --max-gap RACE:fnr=0.001")
    assert run.exit_code == 1
    assert "over the limit of 0.001" in run.stderr
    for limit, message in (("fnr", "like fnr=0.05"), ("equal_ods=1", "'equal_odds'")):
        with pytest.raises(InputError, match=message):
            command(f"--label label --max-gap {limit}")


def test_a_file_that_is_not_ours_is_kept(command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "gaps.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        command("--label label")
    assert (tmp_path / "out" / "gaps.csv").read_text() == "mine"


def test_a_second_audit_leaves_no_stale_table(command, tmp_path):
    command("--label label --site sex")
    assert (tmp_path / "out" / "sites.csv").exists()
    command("--label label")
    assert not (tmp_path / "out" / "sites.csv").exists()
    (tmp_path / "out" / "sites.csv").write_text("mine")
    command("--label label")
    assert (tmp_path / "out" / "sites.csv").read_text() == "mine"


def test_names_stay_text_and_the_page_loads_nothing(patients, survive, tmp_path):
    race = patients["race"].replace({"a": "=1+1", "b": SCRIPT})
    data = patients.assign(race=race, risk=patients["risk"].mask(race == SCRIPT, 0.01))
    page = Page(survive(data.rename(columns={"race": "<i>"}), protected="<i>").save(tmp_path))
    assert not page.tags & {"script", "i", "iframe", "img"}
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert f"underestimates risk in <i> = {SCRIPT}" in page.text
    assert all(part in page.text for part in ("cannot certify", "TRIPOD+AI", "Decision curve"))
    for path in [*tmp_path.glob("*.csv"), *tmp_path.glob("report_files/*.csv")]:
        cells = pd.read_csv(path, dtype=str).stack()
        assert cells.str.startswith("'=1+1").any() or path.parent != tmp_path
        assert not cells.str.startswith("=").any()


def test_json_gives_back_the_same_audit_and_report(patients, survive, tmp_path):
    models = {"cox": "risk", "half": "half"}
    result = survive(patients.assign(half=patients["risk"] / 2), risk=models, site="sex")
    result.write_json(tmp_path / "audit.json")
    again = Audit.read_json(tmp_path / "audit.json")
    assert (again.about, again.findings) == (result.about, result.findings)
    for name in FILES:
        assert_frame_equal(getattr(again, name), getattr(result, name))
    assert again.save(tmp_path / "a").read_bytes() == result.save(tmp_path / "b").read_bytes()


def test_each_layer_imports_only_what_it_needs():
    check = """
import sys
import equisurv.cli.audit
assert not {"numpy", "pandas"} & sys.modules.keys()
import equisurv.auditing.auditor
assert not {"matplotlib", "sklearn"} & sys.modules.keys()
import equisurv.reporting.audit_report
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_every_figure_can_be_saved_as_png_and_pdf(command, tmp_path):
    assert command("--time time --event event --horizon 6 --figures").exit_code == 0
    names = [
        "summary",
        "forest_risk_6",
        "curves_race_risk_6",
        "rates_race_risk_6",
        "follow_up_race",
    ]
    starts = {path.name: path.read_bytes()[:4] for path in (tmp_path / "out/figures").iterdir()}
    assert starts == {f"{name}.png": b"\x89PNG" for name in names} | {
        f"{name}.pdf": b"%PDF" for name in names
    }
    assert (tmp_path / "out/report.html").read_text().count("<svg") == len(names)

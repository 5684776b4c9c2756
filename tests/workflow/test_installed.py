import os
import site
import subprocess
import sys
from pathlib import Path

import pytest
from commands import CHECKOUT, call

pytestmark = pytest.mark.workflow


def test_the_wheel_runs_the_quick_study_without_r_or_the_checkout(tmp_path):
    """The new environment links to this one's packages, less equisurv and rpy2, to save time."""
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT],
        check=True,
    )
    environment = tmp_path / "an environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    for entry in Path(site.getsitepackages()[0]).iterdir():
        if "equisurv" not in entry.name and "rpy2" not in entry.name:
            (packages / entry.name).symlink_to(entry)
    install = [
        environment / "bin/python",
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        *tmp_path.glob("*.whl"),
    ]
    subprocess.run(install, check=True)
    folder = tmp_path / "my results"
    folder.mkdir()
    variables = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "R_HOME")
    }
    call("reproduce", "--quick", program=environment / "bin/equisurv", cwd=folder, env=variables)
    page = (folder / "results/quick/report.html").read_text()
    assert "built-in exact jackknife" in page
    assert "from prodlim" not in page

"""Which jobs a config gives, and what they ask for."""

import os
import re

import pytest
from commands import CHECKOUT, call, small_config
from snakemake.profiles import ProfileConfigFileParser

from equisurv.datasets.published import published

pytestmark = pytest.mark.workflow


def planned(folder, *arguments, **options):
    """Snakemake's own account of each job."""
    flags = ["--dry-run", "--cores", 16, "--directory", folder]
    output = call(*flags, *arguments, program="snakemake", cwd=CHECKOUT, **options)
    return re.split(r"^(?=(?:local)?rule \w+:)", output, flags=re.MULTILINE)[1:]


def test_with_a_seer_export_every_published_row_is_fitted_and_none_is_simulated(tmp_path):
    (tmp_path / "export.txt").touch()
    jobs = planned(tmp_path, "--printshellcmds", "--config", f"seer_export={tmp_path}/export.txt")
    assert not any("seer_simulated" in job.partition("Shell command")[0] for job in jobs)
    training = [job for job in jobs if "stage train_models" in job]
    rows = published()[["cohort", "setting", "model"]].drop_duplicates()
    for cohort, setting, model in rows.itertuples(index=False):
        sample = "original" if setting == "original" else "settings"
        (job,) = (job for job in training if f"work/{cohort}/{sample}/{model}/pred" in job)
        assert setting == "original" or f'"{setting}"' in job


@pytest.mark.parametrize(("status", "command"), [(0, "sacct"), (1, "squeue")])
def test_the_slurm_profile_uses_accounting_where_it_answers(tmp_path, monkeypatch, status, command):
    (tmp_path / "sacct").write_text(f"#!/bin/sh\nexit {status}")
    (tmp_path / "sacct").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with (CHECKOUT / "profiles/slurm/config.yaml").open() as stream:
        assert ProfileConfigFileParser().parse(stream)["slurm-status-command"] == command


@pytest.mark.parametrize("has_card", [True, False])
def test_under_device_auto_networks_take_a_slot_if_there_is_a_card(tmp_path, has_card):
    stand_ins = tmp_path / "stand-ins"
    stand_ins.mkdir()
    (stand_ins / "nvidia-smi").touch(mode=0o755)
    (stand_ins / "torch.py").write_text(f"class cuda:\n    is_available = lambda: {has_card}")
    variables = {"PATH": f"{stand_ins}:{os.environ['PATH']}", "PYTHONPATH": str(stand_ins)}
    config = small_config(tmp_path, models=["CPH", "FIDP"], trade_off={"cohorts": []})
    jobs = planned(tmp_path, "--configfile", config, env=os.environ | variables)
    with_slot = [job for job in jobs if "gpu_slots=1" in job]
    assert len(with_slot) == has_card
    assert all("model=FIDP" in job for job in with_slot)

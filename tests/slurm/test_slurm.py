import os
import re
import subprocess

import pytest
from commands import call, small_config

pytestmark = [
    pytest.mark.workflow,
    pytest.mark.skipif("EQUISURV_TEST_SLURM" not in os.environ, reason="`make test-slurm` runs it"),
]
POLLING = [
    "--",
    "--seconds-between-status-checks",
    "1",
    "--slurm-init-seconds-before-status-checks",
    "1",
]


def submitted():
    """Every job that the controller remembers."""
    text = subprocess.run(
        ["scontrol", "show", "job", "--oneliner"], capture_output=True, text=True
    ).stdout
    return {
        job["JobId"]: job
        for line in text.splitlines()
        if (job := dict(re.findall(r"(\w+)=(\S+)", line)))
    }


def test_the_quick_study_gives_the_local_metrics(tmp_path):
    local, cluster = tmp_path / "local", tmp_path / "on the cluster"
    call("reproduce", "--quick", "--out", local)
    call("reproduce", "--quick", "--out", cluster, "--profile", "slurm", *POLLING)
    for name in ("metrics.csv", "frontier.csv"):
        assert (cluster / name).read_bytes() == (local / name).read_bytes()
    jobs = submitted().values()
    assert 0 < len(jobs) < 15
    assert all(job["JobState"] == "COMPLETED" and "TresPerJob" not in job for job in jobs)
    assert all(re.search("rule_(train_m|measure_censoring)", job["Comment"]) for job in jobs)


def test_only_networks_get_a_card_and_a_retry_gets_more_memory(tmp_path):
    """The stand-in card is no use to torch, so the network's job fails and is tried again."""
    earlier = submitted()
    config = small_config(tmp_path, device="cuda", models=["CPH", "FIDP"])
    arguments = ["--config", config, "--out", tmp_path / "out", "--profile", "slurm", *POLLING]
    output = call(
        "reproduce",
        *arguments,
        "--retries",
        "1",
        expect=1,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert "The device is 'cuda'" in output
    jobs = [job for key, job in submitted().items() if key not in earlier]
    assert all(("gpu" in job.get("TresPerJob", "")) == ("FIDP" in job["Comment"]) for job in jobs)
    first, second = (
        int(job["MinMemoryNode"].rstrip("M")) for job in jobs if "FIDP" in job["Comment"]
    )
    assert second >= 2 * first
    assert len(jobs) == 2


def test_a_refused_job_shows_why(tmp_path):
    refused = ["--default-resources", "slurm_partition=nowhere", "--retries", "0"]
    arguments = ["--config", small_config(tmp_path), "--out", tmp_path / "out"]
    output = call("reproduce", *arguments, "--profile", "slurm", *POLLING, *refused, expect=1)
    assert "invalid partition" in output.lower()
    assert "disk is full" not in output
    log = tmp_path / "out/logs/mine/original/FIPNAM/train_model.log"
    assert "invalid partition" in log.read_text().lower()


def test_a_job_that_ran_out_of_time_says_so(tmp_path):
    endless = {"FIPNAM": {"max_epochs": 1_000_000, "patience": None}}
    arguments = ["--config", small_config(tmp_path, models=endless), "--out", tmp_path / "out"]
    limit = ["--set-resources", "train_model:runtime=1", "--retries", "0"]
    output = call("reproduce", *arguments, "--profile", "slurm", *POLLING, *limit, expect=1)
    assert "TIMEOUT" in output
    assert "TIMEOUT" in (tmp_path / "out/logs/mine/original/FIPNAM/train_model.log").read_text()

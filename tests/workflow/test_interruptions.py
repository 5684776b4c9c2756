import os
import resource
import signal
import subprocess
import time

import pytest
from commands import BIN, call, small_config

from equisurv.io.files import claim

pytestmark = pytest.mark.workflow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The config, and the metrics of an undisturbed run on two cores."""
    folder = tmp_path_factory.mktemp("interruptions")
    config = small_config(folder)
    call("reproduce", "--config", config, "--out", folder / "out", "--cores", 2)
    return config, (folder / "out/metrics.csv").read_bytes()


def start(config, out):
    command = [BIN / "equisurv", "reproduce", "--config", config, "--out", out, "--cores", "2"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    )


def wait_for(process, out, pattern):
    deadline = time.monotonic() + 120
    while not any(out.glob(pattern)):
        assert process.poll() is None and time.monotonic() < deadline, f"{pattern} never appeared"
        time.sleep(0.005)


def test_one_core_gives_the_same_metrics_and_jobs_keep_to_their_thread(study, tmp_path):
    config, expected = study
    call(
        "reproduce",
        "--config",
        config,
        "--out",
        tmp_path,
        "--cores",
        1,
        env=os.environ | {"OMP_NUM_THREADS": "8"},
    )
    assert (tmp_path / "metrics.csv").read_bytes() == expected
    assert ", 1 thread(s)" in (tmp_path / "logs/mine/original/FIDP/train_model.log").read_text()


def test_a_run_killed_at_five_moments_and_interrupted_once_ends_the_same(study, tmp_path):
    config, expected = study
    moments = [
        ("work/mine/cohort.parquet", os.killpg, signal.SIGKILL),
        ("work/mine/original/splits.safetensors", os.killpg, signal.SIGKILL),
        ("logs/mine/original/*/train_model.log", os.kill, signal.SIGKILL),  # its jobs outlive it
        ("work/mine/original/*/predictions.safetensors", os.killpg, signal.SIGKILL),
        ("logs/collect_metrics.log", os.killpg, signal.SIGINT),
        ("tables/table1.csv", os.killpg, signal.SIGKILL),
    ]
    for pattern, send, number in moments:
        with start(config, tmp_path) as process:
            wait_for(process, tmp_path, pattern)
            send(process.pid, number)
            output = process.communicate()[0] if number == signal.SIGINT else ""
        assert process.returncode != 0
        assert "Traceback" not in output
    call("reproduce", "--config", config, "--out", tmp_path)
    assert (tmp_path / "metrics.csv").read_bytes() == expected
    assert (tmp_path / "tables/table6.tex").exists()
    assert not list(tmp_path.rglob(".partial-*"))


@pytest.mark.parametrize("delay", [0, 0.05, 0.3])
def test_ctrl_c_during_a_jobs_imports_is_an_interruption_and_no_failure(study, tmp_path, delay):
    with start(study[0], tmp_path) as process:
        wait_for(process, tmp_path, "logs/mine/read_cohort.log")
        time.sleep(delay)
        os.killpg(process.pid, signal.SIGINT)
        output = process.communicate()[0]
    assert process.returncode != 0
    assert "Interrupted." in output and "failed" not in output
    assert not any("Traceback" in log.read_text() for log in tmp_path.glob("logs/**/*.log"))


def test_a_run_that_could_not_write_is_finished_by_the_same_command(study, tmp_path):
    """A limit on the size of files makes writes fail part way, as a full disk does."""
    config, expected = study
    arguments = ("reproduce", "--config", config, "--out", tmp_path)
    output = call(
        *arguments,
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)),
    )
    assert "File too large" in output
    call(*arguments)
    assert (tmp_path / "metrics.csv").read_bytes() == expected


def test_a_second_run_on_a_folder_in_use_is_turned_away(study, tmp_path):
    config, expected = study
    with start(config, tmp_path) as first:
        wait_for(first, tmp_path, "logs/mine/*.log")
        assert "Another run is using" in call(
            "reproduce", "--config", config, "--out", tmp_path, expect=2
        )
        first.communicate()
    assert (tmp_path / "metrics.csv").read_bytes() == expected


def test_the_lock_holds_on_a_file_system_without_flock(tmp_path):
    take = (
        "import errno, fcntl, pathlib\n"
        "def flock(*_): raise OSError(errno.ENOSYS, 'Function not implemented')\n"
        "fcntl.flock = flock\n"
        "from equisurv.studies.workflow.folder import take\n"
        "take(pathlib.Path(), ['work']); print('held', flush=True); input()"
    )
    command = [BIN / "python", "-c", take]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as first:
        assert first.stdout.readline() == b"held\n"
        second = subprocess.run(command, cwd=tmp_path, input=b"\n", capture_output=True)
        first.kill()
    assert b"Another run is using" in second.stderr
    assert call("-c", take, program="python", cwd=tmp_path, input="\n") == "held\n"


def test_only_our_own_unfinished_files_are_cleared(tmp_path):
    claim(tmp_path, ["work", "metrics.csv"])
    ours, theirs = ["work/a/.partial-1-b", ".partial-1-metrics.csv"], ["notes/.partial-1-b"]
    for name in ours + theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    code = "import pathlib, equisurv.studies.workflow.folder as f; f.take(pathlib.Path(), NAMES)"
    call("-c", code.replace("NAMES", "['work', 'metrics.csv']"), program="python", cwd=tmp_path)
    assert [name for name in ours + theirs if (tmp_path / name).exists()] == theirs


def test_somebody_elses_files_are_not_overwritten(study, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "did not write" in call("reproduce", "--config", study[0], "--out", tmp_path, expect=2)
    assert (tmp_path / "report.html").read_text() == "mine"

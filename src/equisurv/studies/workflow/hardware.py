"""What the machine, or the cluster, has to offer."""

import shutil
import subprocess
import sys
from functools import cache


@cache
def has_card() -> bool:
    """Asks torch in another process, and only where there is a driver, as importing it is slow."""
    if not shutil.which("nvidia-smi"):
        return False
    question = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", question], capture_output=True).returncode == 0


def has_job_accounting() -> bool:
    """Whether Slurm's sacct answers. Many sites install it with no database behind it."""
    if not shutil.which("sacct"):
        return False
    question = ["sacct", "--noheader", "--allocations", "--starttime=now"]
    return subprocess.run(question, capture_output=True).returncode == 0

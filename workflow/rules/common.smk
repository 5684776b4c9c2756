# How every rule runs, and what it may ask for.
import sys
from shlex import quote

from snakemake.settings.types import DeploymentMethod

from equisurv.studies.location import PACKAGE
from equisurv.studies.workflow import reasons
from equisurv.studies.workflow.digest import code_digest
from equisurv.studies.workflow.hardware import has_card

ROOT = Path(workflow.basedir)
ENVIRONMENT = str(ROOT / "envs" / ("images.yaml" if STUDY.has_images else "core.yaml"))
# Snakemake notices changes through its records. If they are lost, this file goes with them, and
# everything that descends from it runs again.
RECORDS = ".snakemake/metadata/.present"

# Without `--sdm conda`, rules run in Snakemake's own environment, which need not be activated.
IS_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
PYTHON = "python" if IS_CONDA else sys.executable

# `stage NAME ...` runs scripts/NAME.py. Keeping paths out of the rules' commands means that a
# moved checkout or environment reruns nothing.
# In the background Python never sees Ctrl-C, which during its imports would print a traceback.
# The shell takes the signal instead, and ends it.
# The two variables stop glibc from handing each step's tensors back to the kernel.
shell.prefix(
    "set -euo pipefail; export MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456; "
    "stage() {{ trap 'kill $(jobs -p); echo Interrupted.; exit 130' INT; "
    '%s -P %s %s %s/$1.py "${{@:2}}" & wait $!; }}; '
    % tuple(
        quote(str(path))
        for path in (PYTHON, ROOT / "workflow" / "stage.py", PACKAGE, ROOT / "scripts")
    )
)

reasons.watch(workflow)
if workflow.is_main_process and not workflow.output_settings.dryrun:
    folder.take(Path.cwd(), folder.owned_entries(STUDY))


wildcard_constraints:
    cohort=r"[\w-]+",
    # The whole cohort, alone and with a second data set; its censoring settings; and the samples
    # behind two figures.
    sample="original|external|settings|figure1|figure2",
    model=r"[\w-]+",


def one_of(names):
    """A wildcard's constraint."""
    return "|".join(names) or "(?!)"


def figure_files(*names):
    return [f"figures/{name}.{suffix}" for name in names for suffix in ("png", "pdf")]


def table_files(*names):
    return [f"tables/{name}.{suffix}" for name in names for suffix in ("csv", "md", "tex")]


def memory(base_mb, per_input_mb=0):
    """Memory that grows with the input, and doubles with each retry."""
    return lambda wildcards, input, attempt: int(
        (base_mb + per_input_mb * input.size_mb) * 2 ** (attempt - 1)
    )


def minutes(base, per_input_mb=0):
    return lambda wildcards, input, attempt: int((base + per_input_mb * input.size_mb) * attempt)


def is_network(wildcards):
    return "model" not in wildcards.keys() or not STUDY.models[wildcards.model].is_exact


def cards(wildcards):
    """On a cluster, a job that trains a network asks for a card of its own."""
    return int(STUDY.device == "cuda" and is_network(wildcards))


def card_slots(wildcards):
    """Here, it takes one of the card's slots, whose number is in the profile."""
    if not workflow.local_exec or STUDY.device == "cpu" or not is_network(wildcards):
        return 0
    return int(STUDY.device == "cuda" or (not IS_CONDA and has_card()))

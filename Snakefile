# equisurv: fair survival analysis. `snakemake --cores 2` reproduces the paper.
from pathlib import Path

from snakemake.utils import min_version

from equisurv.io.files import STATE_FOLDER
from equisurv.studies.resolving import resolve
from equisurv.studies.workflow import folder

min_version("9.27")

# Not strictly, since `--config` passes numbers as text.
STUDY = resolve(config, Path(workflow.workdir_init), strict=False)

# A cluster's jobs start in the folder that `--directory` named, and are not told so.
if not Path(STATE_FOLDER).exists():

    workdir: folder.default_folder(STUDY)


include: "workflow/rules/common.smk"
include: "workflow/rules/settings.smk"
include: "workflow/rules/image_settings.smk"
include: "workflow/rules/images.smk"
include: "workflow/rules/cohorts.smk"
include: "workflow/rules/models.smk"
include: "workflow/rules/trade_off.smk"
include: f"workflow/rules/{STUDY.kind}.smk"


DELIVERABLES = [
    rules.collect_metrics.output.metrics,
    rules.collect_metrics.output.missing,
    *rules.record_provenance.output,
    *rules.write_report.output,
    *TRADE_OFF_RESULTS,
    *RESULTS,
]


onstart:
    folder.withdraw_stale(Path.cwd(), DELIVERABLES, workflow.dag.needrun_jobs())


rule all:
    default_target: True
    input:
        RECORDS,
        DELIVERABLES,

# Used on top of profiles/default. Add your account and partition on the command line:
#   equisurv reproduce --profile slurm -- --default-resources slurm_account=A slurm_partition=P
executor: slurm
jobs: 100
retries: 2  # each retry asks for more memory and time
latency-wait: 30
slurm-init-seconds-before-status-checks: 5
# The plugin takes sacct wherever it is installed, and then waits for ever if accounting is off.
__use_yte__: true
__definitions__:
  - from equisurv.studies.workflow.hardware import has_job_accounting
slurm-status-command: ?"sacct" if has_job_accounting() else "squeue"

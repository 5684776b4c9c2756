"""Why a job would run, in a user's words, from the fields of Snakemake's own reason."""

from typing import Any

# By how a parameter's value starts.
_PARAMS = {
    "code ": "its code changed",
    "data": "its data file changed",
    "{": "its settings changed",
}
_FIELDS = {
    "forced": "forced",
    "missing_output": "no result yet",
    "incomplete_output": "it was interrupted",
    "updated_input": "an input changed",
    "updated_input_run": "an earlier step runs",
    "input_changed": "its inputs are different",
    "code_changed": "its rule changed",
    "software_stack_changed": "its environment changed",
}
_workflows: list[Any] = []


def watch(workflow: Any) -> None:
    """The log carries a reason only as a sentence, so the Snakefile hands over its workflow."""
    _workflows[:] = [workflow]


def by_job_number() -> dict[int, str]:
    """For the jobs of the workflow that was watched last."""
    dag = _workflows[0].dag
    return {
        dag.jobid(job): _in_words(dag.reason(job))
        for job in dag.needrun_jobs(exclude_finished=False)
    }


def _in_words(reason: Any) -> str:
    values = [value.lstrip("'\"") for value in reason.params_changed.only_new]
    found = [
        text for start, text in _PARAMS.items() if any(each.startswith(start) for each in values)
    ]
    found += [text for name, text in _FIELDS.items() if getattr(reason, name)]
    return ", ".join(found) or str(reason)

"""Numbers and switches that HTCondor accepts, but reads as something else than they say."""

import math
from collections.abc import Callable
from functools import partial

from .findings import shown
from .macro_functions import number

_SWITCHES = (
    *("hold", "nice_user", "preserve_relative_paths", "transfer_new_folders", "transfer_input"),
    *("transfer_executable", "transfer_container", "docker_override_entrypoint"),
)
_WHOLE_NUMBERS = (
    *("priority", "success_exit_code", "checkpoint_exit_code", "max_idle", "max_running"),
    *("trial_jobs", "max_failures", "max_jobs_per_machine"),
)
_AMOUNTS = (
    *("request_memory", "request_disk", "retry_request_memory", "retry_request_disk"),
    *("retry_request_memory_increase", "retry_request_memory_max", "max_starts_per_second"),
    *("allowed_execute_duration", "allowed_job_duration", "job_max_vacate_time"),
    *("deferral_time", "deferral_window"),
)
_TRUTH = ("true", "false")


def _switch(text: str) -> str | None:
    if text.lower() in _TRUTH or number(text) in (None, 0, 1):
        return None
    return "is taken as true. Write true or false."


def _amount(text: str) -> str | None:
    return "is not a number. Write one." if text.lower() in _TRUTH else None


def _whole(text: str, rounded: Callable[[float], int] = int, below_zero: str = "") -> str | None:
    if text.isdecimal() or (value := number(text)) is None:
        return None
    if value < 0 and below_zero:
        return f"is below zero, so {below_zero}. Write 0 or more."
    if value != rounded(value):
        return f"is not a whole number, and is taken as {rounded(value)}."
    return _amount(text)


def _devices(text: str) -> str | None:
    return None if text.startswith("-") else _whole(text, math.ceil)  # a negative one is refused


def _custom(text: str) -> str | None:
    return _whole(text, math.ceil, "it asks for none")


_CHECKS: dict[str, Callable[[str], str | None]] = {
    **dict.fromkeys(_SWITCHES, _switch),
    **dict.fromkeys(_WHOLE_NUMBERS, _whole),
    **dict.fromkeys(_AMOUNTS, _amount),
    **dict.fromkeys(("request_cpus", "request_gpus"), _devices),
    "max_retries": partial(_whole, below_zero="a failed job is not retried"),
    "max_materialize": partial(_whole, below_zero="there is no limit"),
}


def about_value(command: str, text: str) -> str | None:
    """It is asked for each row of a table, so the usual values are never parsed."""
    check = _CHECKS.get(command) or (_custom if command.startswith("request_") else None)
    problem = check(text) if check and text else None
    return problem and f"{command[:60]} = {shown(text)} {problem}"

"""Why a job waits, is held, or ended badly. The codes are stable."""

from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    state: str
    meaning: str
    hold_code: int  # HTCondor's HoldReasonCode

    def __new__(cls, code: str, state: str = "", meaning: str = "", hold_code: int = 0) -> Self:
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.state, reason.meaning, reason.hold_code = state, meaning, hold_code
        return reason

    NO_MACHINES = "no_machines", "idle", "The pool has no machine."
    NEVER_FITS = "never_fits", "idle", "No machine could run it, even if empty."
    NOT_TRUSTED = "not_trusted", "idle", "The machines that fit run only their owner's jobs."
    MACHINE_POLICY = "machine_policy", "idle", "The machines that fit refuse it by `START`."
    OFFLINE = "machines_offline", "idle", "The machines that fit are offline, paused or draining."
    OWNER_ACTIVE = "owner_active", "idle", "The owners of the machines that fit are at the desk."
    BUSY = "machines_busy", "idle", "The machines that fit have no room now."
    OTHERS_AHEAD = "others_ahead", "idle", "Other waiting jobs get the next room."
    THROTTLED = "throttled", "idle", "A start rate, a load ceiling, a limit or a cap holds it back."
    DEFERRED = "deferred", "idle", "Its `deferral_time` has not come."
    TRIAL = "trial", "idle", "The batch's trial jobs run first."
    PARENT = "parent", "idle", "An earlier node of its workflow has not ended."
    STARTING = "starting", "idle", "It is about to be placed."
    NO_DISPATCHER = "no_dispatcher", "idle", "A production portal has no active dispatcher."

    EVICTED = "evicted", "idle", "Its machine needed it gone. No retry is used."
    LOST = "machine_lost", "idle", "Its machine went silent or forgot it. No retry is used."
    BAD_MACHINE = "bad_machine", "idle", "Its machine failed jobs that others complete."
    RETRY = "retry", "idle", "It ended, and its policy runs it again."

    HELD_BY_USER = "held_by_user", "held", "Its owner or an admin held it.", 1
    HELD_BY_POLICY = "held_by_policy", "held", "`periodic_hold` or `on_exit_hold` was true.", 3
    START_FAILED = "start_failed", "held", "Its program could not be started.", 6
    OUTPUT_FAILED = "output_failed", "held", "An output is missing or could not be sent.", 12
    INPUT_FAILED = "input_failed", "held", "An input could not be put in its sandbox.", 13
    SUBMITTED_HELD = "submitted_held", "held", "Its description says `hold = true`.", 15
    DEFERRAL_MISSED = "deferral_missed", "held", "It could not start in its `deferral_window`.", 20
    OVER_MEMORY = "over_memory", "held", "It used more than its `request_memory`.", 34
    OVER_DISK = "over_disk", "held", "It used more than its `request_disk`.", 34
    JOB_TOO_LONG = "job_too_long", "held", "It passed its `allowed_job_duration`.", 46
    RAN_TOO_LONG = "ran_too_long", "held", "It passed its `allowed_execute_duration`.", 47
    MAY_HAVE_RUN = "may_have_run", "held", "It was cut off, and says `rerun = never`.", 1
    TRIAL_FAILED = "trial_failed", "held", "A trial job of its batch went wrong.", 1
    MASS_FAILURE = "mass_failure", "held", "Its batch reached its `max_failures`.", 1
    PARENT_HELD = "parent_held", "held", "Its workflow cannot go on until a job is released.", 1
    CANNOT_PREPARE = "cannot_prepare", "held", "Its description makes no job for this machine."

    SKIPPED = "skipped", "completed", "Its workflow did not need it to run."
    EXCUSED = "excused", "completed", "It failed or was stopped, but its node succeeded."

    BAD_DESCRIPTION = "bad_description", "failed", "Its node's file, read late, has a mistake."
    EXIT_CODE = "exit_code", "failed", "Its exit code was not the one of success."
    SIGNAL = "signal", "failed", "A signal ended it."

    REMOVED_BY_USER = "removed_by_user", "removed", "Its owner or an admin removed it."
    REMOVED_BY_POLICY = "removed_by_policy", "removed", "`periodic_remove` was true."
    PARENT_FAILED = "parent_failed", "removed", "Its node, or one before it, failed."
    ABORTED = "workflow_aborted", "removed", "`ABORT-DAG-ON` ended its workflow."

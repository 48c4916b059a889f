"""Every command of the language, and what Roost does with it.

docs/commands.md is this table: `python -m roost.submit.reference > docs/commands.md`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from . import conversions as to

Convert = Callable[[str], str]


class Command(NamedTuple):
    name: str  # "<...>" stands for any word
    status: Literal["honoured", "no effect", "refused"]
    text: str  # what it does; why it has no effect; or what to use instead
    aliases: tuple[str, ...] = ()
    convert: Convert | None = None  # checks the value, and gives the attribute's text
    attribute: str = ""  # set to the converted value. Without one, settings.py reads the command
    harmless: tuple[str, ...] = ()  # values that ask for nothing, and pass without a word
    own: bool = False  # HTCondor has no such command


def _read(name: str, text: str, *aliases: str, own: bool = False) -> Command:
    return Command(name, "honoured", text, aliases, own=own)


def _sets(name: str, attribute: str, convert: Convert, text: str, *aliases: str) -> Command:
    return Command(name, "honoured", text, (attribute, *aliases), convert, attribute)


def _own(name: str, attribute: str, convert: Convert, text: str) -> Command:
    return Command(name, "honoured", text, (), convert, attribute, own=True)


def _no_effect(names: str, why: str, convert: Convert | None = None) -> Iterator[Command]:
    return (Command(name, "no effect", why, convert=convert) for name in names.split())


def _refused(names: str, instead: str, *harmless: str) -> Iterator[Command]:
    return (Command(name, "refused", instead, harmless=harmless) for name in names.split())


# fmt: off
_HONOURED = (
    _read("executable", "The program, relative to the job folder."),
    _read("shell", "A command line for /bin/sh, in place of executable and arguments."),
    _read("arguments", "The program's arguments, in the old or the new syntax.",
          "args", "arguments2"),
    _read("environment", "Variables for the job, in the old or the new syntax.",
          "env", "environment2"),
    _read("getenv", "Copies the submitter's variables: true, or names and patterns. "
          "Only from the command line.", "get_env"),
    _read("input", "The file that is the job's standard input.", "stdin"),
    _read("output", "Where standard output goes.", "stdout"),
    _read("error", "Where standard error goes.", "stderr"),
    _read("initialdir", "The folder that inputs and outputs are relative to.",
          "initial_dir", "iwd", "job_iwd"),
    _read("universe", "vanilla, container, docker, local or scheduler. The others are refused."),
    _read("container_image", "The image to run in: docker://NAME, a .sif file, or the full path of "
          "a folder on the machines."),
    _read("transfer_container", "False: the .sif file is already on the machines, at this path."),
    _read("docker_image", "A registry's image to run in. Its entrypoint gets the job's command."),
    _read("docker_override_entrypoint", "Runs the executable in place of that entrypoint."),
    _read("docker_pull_policy", '"always" asks the registry even if the machine has the image.'),
    _read("queue", "Makes jobs."),
    _read("batch_name", "The batch's name in the queue.", "JobBatchName"),
    _sets("description", "JobDescription", to.string, "A label in the job's ad."),
    _sets("priority", "JobPrio", to.integer, "Orders one's own jobs; higher runs first.", "prio"),
    _read("hold", "Submits the job held."),
    _read("+<attribute>", "Puts an attribute into the job's ad. MY.<attribute> is the same."),

    _sets("requirements", "Requirements", to.expression, "Which machines may run the job."),
    _sets("rank", "Rank", to.expression, "Which machines the job prefers.", "preferences"),
    _read("request_cpus", "Cores.", "RequestCpus"),
    _read("request_memory", "Memory; a bare number is in MB.", "RequestMemory"),
    _read("request_disk", "Scratch space; a bare number is in KB.", "RequestDisk"),
    _read("request_<name>", "An amount of a resource that machines define."),
    _read("retry_request_memory", "Larger sizes to try, in turn, when memory runs out."),
    _read("retry_request_memory_increase",
          "What to add when memory runs out, or an expression of RequestMemory."),
    _read("retry_request_memory_max", "The most memory that those increases may reach."),
    _read("retry_request_disk", "Larger sizes to try, in turn, when scratch space runs out."),
    _read("request_gpus", "GPUs.", "RequestGpus"),
    _read("require_gpus", "A condition on each GPU.", "RequireGpus"),
    _read("gpus_minimum_capability", "The least compute capability of a GPU."),
    _read("gpus_maximum_capability", "The greatest compute capability of a GPU."),
    _read("gpus_minimum_memory", "The least memory of a GPU; a bare number is in MB."),
    _read("gpus_minimum_runtime", "The CUDA version that a GPU's driver must support."),
    _read("cuda_version", "The same as gpus_minimum_runtime."),

    _read("should_transfer_files", "YES, IF_NEEDED, or NO to run in place on a shared disk.",
          "ShouldTransferFiles"),
    _read("when_to_transfer_output", "ON_EXIT or ON_EXIT_OR_EVICT. ON_SUCCESS acts as ON_EXIT: "
          "a failed job's outputs come back too, and a missing one does not hold it.",
          "WhenToTransferOutput"),
    _read("transfer_executable", "false if the program is already on the machine.",
          "TransferExecutable"),
    _read("transfer_input", "false if the input file is already on the machine."),
    _read("transfer_input_files", "Files, folders and http(s) URLs to send, between commas.",
          "TransferInputFiles"),
    _read("transfer_output_files", 'Files and folders to bring back; "" for none.',
          "TransferOutputFiles"),
    _read("transfer_output_remaps", 'New names for outputs: "a = b; c = d".',
          "TransferOutputRemaps"),
    _read("transfer_checkpoint_files", "The files that make up a checkpoint."),
    _read("preserve_relative_paths", "Files keep their folders on the way in and out."),
    _read("transfer_new_folders", "true brings back new files in subfolders too.", own=True),

    _read("max_retries", "How often a failed job runs again.", "JobMaxRetries"),
    _sets("retry_until", "RetryUntil", to.exit_condition,
          "An exit code or a condition that ends the retries. Alone, it allows two."),
    _sets("success_exit_code", "JobSuccessExitCode", to.integer,
          "The exit code of success. Alone, it allows two retries."),
    _sets("checkpoint_exit_code", "SuccessCheckpointExitCode", to.integer,
          "The exit code with which a job says that it wrote a checkpoint."),
    _sets("on_exit_remove", "OnExitRemove", to.expression, "If false at exit, the job runs again."),
    _sets("on_exit_hold", "OnExitHold", to.expression, "If true at exit, the job is held."),
    _sets("on_exit_hold_reason", "OnExitHoldReason", to.expression, "That hold's reason."),
    _sets("on_exit_hold_subcode", "OnExitHoldSubCode", to.expression, "That hold's subcode."),
    _sets("periodic_hold", "PeriodicHold", to.expression, "Holds the job once it is true."),
    _sets("periodic_hold_reason", "PeriodicHoldReason", to.expression, "That hold's reason."),
    _sets("periodic_hold_subcode", "PeriodicHoldSubCode", to.expression, "That hold's subcode."),
    _sets("periodic_release", "PeriodicRelease", to.expression, "Releases it once it is true."),
    _sets("periodic_remove", "PeriodicRemove", to.expression, "Removes it once it is true."),
    _sets("leave_in_queue", "LeaveJobInQueue", to.expression,
          "While it is true, condor_q still lists the job after its end."),
    _sets("allowed_execute_duration", "AllowedExecuteDuration", to.seconds,
          "Seconds that the program may run before the job is held."),
    _sets("allowed_job_duration", "AllowedJobDuration", to.seconds,
          "The same, with file transfer counted."),
    _sets("kill_sig", "KillSig", to.signal, "The signal that asks the job to stop."),
    _sets("job_max_vacate_time", "JobMaxVacateTime", to.seconds,
          "Seconds between that signal and a forced stop.", "kill_sig_timeout"),
    _sets("deferral_time", "DeferralTime", to.seconds, "The Unix time at which the job may start."),
    _sets("deferral_window", "DeferralWindow", to.seconds, "Seconds by which it may start late.",
          "cron_window"),
    _own("rerun", "Rerun", to.rerun, "never: a job that may have started is held, not run again."),

    _sets("max_idle", "JobMaterializeMaxIdle", to.positive_integer,
          "No further job starts while this many are held.", "materialize_max_idle"),
    _read("max_materialize", "How many jobs run or are held at once."),
    _own("max_running", "MaxRunningJobs", to.positive_integer, "How many jobs run at once."),
    Command("notification", "honoured", "One mail for the batch: when it ends (Complete, Always), "
            "ends badly (Error) or starts (Start).", attribute="Notification",
            convert=to.notification),
    _sets("notify_user", "NotifyUser", to.string, "Who gets that mail; by default, you."),
    _own("trial_jobs", "TrialJobs", to.positive_integer,
         "How many jobs run first. The rest start only if those complete."),
    _own("max_failures", "MaxFailures", to.positive_integer,
         "After this many failed jobs, the waiting ones are held."),
    _own("max_jobs_per_machine", "MaxJobsPerMachine", to.positive_integer,
         "How many of the batch's jobs run on one machine at once."),
    _own("max_starts_per_second", "MaxStartsPerSecond", to.rate,
         "How many of the batch's jobs start in a second."),
    _sets("concurrency_limits", "ConcurrencyLimits", to.limit_names,
          "The pool's named limits that the job counts against."),
    _sets("accounting_group", "AcctGroup", to.group_name, "The group whose share the job uses."),
    _read("log", "The user log, which is written while the batch is followed.", "UserLog"),
    _sets("dagman_log", "DAGManNodesLog", to.string, "A second user log, with the same events."),
    _sets("submit_event_notes", "SubmitEventNotes", to.string,
          "A line of text in the log's submit event."),
    _sets("submit_event_user_notes", "SubmitEventUserNotes", to.string,
          "A further line of text in the log's submit event."),
    _sets("nice_user", "NiceUser", to.boolean, "The job runs only where nobody else's would."),
)

_NO_EFFECT = (
    *_no_effect("log_xml", "The log is always text, which HTCondor's readers accept.", to.boolean),
    *_no_effect("job_ad_information_attrs ulog_execute_attrs submit_event_notes_attrs",
                "The log's events carry no further attributes. The job's page has its ad."),
    *_no_effect("stream_output stream_error", "Output and errors can always be read live.",
                to.boolean),
    *_no_effect("stream_input", "The input file is sent before the job starts.", to.boolean),
    *_no_effect("transfer_output transfer_error", "Output and errors are always kept."),
    *_no_effect("erase_output_and_error_on_restart", "Each attempt has logs of its own."),
    *_no_effect("encrypt_input_files encrypt_output_files dont_encrypt_input_files "
                "dont_encrypt_output_files", "All files are encrypted if the portal uses HTTPS."),
    *_no_effect("max_transfer_input_mb max_transfer_output_mb",
                "Only the pool's own limits apply.", to.expression),
    *_no_effect("skip_filechecks", "Inputs are always checked, because they are uploaded."),
    *_no_effect("skip_if_dataflow", "The job always runs."),
    *_no_effect("copy_to_spool", "The portal always keeps a copy of the program."),
    *_no_effect("keep_claim_idle", "A machine gets its next job at once."),
    *_no_effect("next_job_start_delay", "To pace a batch, use max_starts_per_second."),
    *_no_effect("job_lease_duration", "The pool has one lease time.", to.expression),
    *_no_effect("deferral_prep_time cron_prep_time", "A job is placed when its time has come."),
    *_no_effect("max_job_retirement_time", "The machine's policy decides.", to.expression),
    *_no_effect("want_graceful_removal", "A job always gets kill_sig before a forced stop."),
    *_no_effect("hold_kill_sig remove_kill_sig", "kill_sig applies.", to.signal),
    *_no_effect("accounting_group_user", "A job counts for the user who submits it."),
    *_no_effect("email_attributes", "Mail is about a whole batch, and holds no job's attributes."),
    *_no_effect("image_size", "Use request_memory.", to.kilobytes),
    *_no_effect("coresize stack_size", "The machine's limits apply; a script can call ulimit.",
                to.integer),
    *_no_effect("job_machine_attrs job_machine_attrs_history_length match_list_length",
                "The job's page shows the machine of each attempt."),
    *_no_effect("manifest manifest_dir starter_debug starter_log",
                "The job's page lists its events and files."),
    *_no_effect("load_profile run_as_owner primary_unix_group",
                "The machine chooses the job's account."),
    *_no_effect("container_is_common", "Machines cache what they get."),
    *_no_effect("rendezvousdir", "Users sign in to the portal."),
    *_no_effect("want_job_networking", "A job has the machine's network."),
    *_no_effect("machine_count", "A job runs on one machine; use request_cpus for more cores."),
)

_REFUSED = (
    *_refused("docker_network_type container_service_names <service>_container_port "
              "<service>_HostPort", "A container has the machine's network, as any job does.",
              "false", "host"),
    *_refused("container_target_dir", "The sandbox keeps its path in a container. The job starts "
              "there, and _CONDOR_SCRATCH_DIR names it."),
    *_refused("mount_under_scratch", "Write temporary files to $TMPDIR, which is the sandbox.",
              "false"),
    *_refused("encrypt_execute_directory",
              "Choose machines with encrypted disks through requirements.", "false"),
    *_refused("output_destination output_directory",
              'Use transfer_output_remaps, or "roost fetch --to".'),
    *_refused("checkpoint_destination", "Leave it out: the portal keeps checkpoints."),
    *_refused("public_input_files", "Use transfer_input_files: machines cache what they get."),
    *_refused("transfer_plugins aws_access_key_id_file aws_secret_access_key_file aws_region "
              "s3_access_key_id_file s3_secret_access_key_file gs_access_key_id_file "
              "gs_secret_access_key_file",
              "Give an http(s) URL, pre-signed if need be, or fetch the data in the job."),
    *_refused("use_x509userproxy x509userproxy delegate_job_GSI_credentials_lifetime use_scitokens "
              "scitokens_file use_oauth_services <service>_oauth_permissions "
              "<service>_oauth_resource",
              "Roost manages no credentials for jobs. Send one with transfer_input_files.",
              "false", "auto"),
    *_refused("periodic_vacate", "Use periodic_hold with periodic_release.", "false"),
    *_refused("concurrency_limits_expr", "Use concurrency_limits."),
    *_refused("cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week",
              'Use deferral_time, or run "roost submit" from cron.'),
    *_refused("noop_job noop_job_exit_code noop_job_exit_signal",
              "Leave the job out of the queue statement.", "false"),
    *_refused("remote_initialdir", "Change the folder in the job's script."),
    *_refused("jar_files java_vm_args",
              "Run java from a script, and list the jars in transfer_input_files."),
    *_refused("vm_checkpoint vm_disk vm_macaddr vm_memory vm_networking vm_networking_type "
              "vm_no_output_vm vm_type xen_initrd xen_kernel xen_kernel_params xen_root",
              "Roost starts no virtual machines. Run an agent inside one."),
    *_refused("grid_resource arc_application arc_data_staging arc_resources arc_rte "
              "batch_extra_submit_args batch_project batch_queue batch_runtime",
              "Roost forwards no jobs to other batch systems. Run agents on their machines."),
    *_refused("azure_admin_key azure_admin_username azure_auth_file azure_image azure_location "
              "azure_size cloud_label_names cloud_label_<name> ec2_access_key_id ec2_ami_id "
              "ec2_availability_zone ec2_block_device_mapping ec2_ebs_volumes ec2_elastic_ip "
              "ec2_iam_profile_arn ec2_iam_profile_name ec2_instance_type ec2_keypair "
              "ec2_keypair_file ec2_parameter_names ec2_parameter_<name> ec2_secret_access_key "
              "ec2_security_groups ec2_security_ids ec2_spot_price ec2_tag_names ec2_tag_<name> "
              "ec2_user_data ec2_user_data_file ec2_vpc_ip ec2_vpc_subnet WantNameTag gce_account "
              "gce_auth_file gce_image gce_json_file gce_machine_type gce_metadata "
              "gce_metadata_file gce_preemptible",
              "Roost starts no cloud machines. Run agents on them."),
)
# fmt: on

COMMANDS = (*_HONOURED, *_NO_EFFECT, *_REFUSED)

# By lower-cased name or alias. Of several spellings in a description, the earlier one here wins.
SPELLINGS = {
    spelling.lower(): command
    for command in COMMANDS
    if "<" not in command.name
    for spelling in (command.name, *command.aliases)
}
CUSTOM_REQUEST = re.compile(r"request_(?![cg]pu$)([a-z]\w+)", re.I | re.A)
_FAMILIES = [
    (re.sub(r"<\w+>", "", command.name).lower(), command)
    for command in _REFUSED
    if "<" in command.name
]


def find(name: str) -> Command | None:
    """The command that a lower-cased name spells; None for +Name and request_<name> too."""
    if name in SPELLINGS:
        return SPELLINGS[name]
    return next((command for part, command in _FAMILIES if part in name), None)


def is_command(name: str) -> bool:
    return name.startswith("my.") or bool(find(name) or CUSTOM_REQUEST.fullmatch(name))

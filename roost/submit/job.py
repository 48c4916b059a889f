"""One job, as its description defines it."""

from msgspec import Struct

from roost.protocol import ContainerImage


class Job(Struct, kw_only=True, frozen=True):
    """Paths are as typed, and `$$(...)` is still unexpanded."""

    batch: int
    proc: int
    executable: str  # relative to the job folder, not to initialdir
    # The job's ad under HTCondor's names, as expression text. Requests and policy live only here.
    ad: dict[str, str]
    variables: dict[str, str] = {}  # this job's row of the queue statement
    arguments: tuple[str, ...] = ()
    environment: dict[str, str] = {}
    input: str | None = None
    output: str | None = None
    error: str | None = None
    log: str | None = None
    initialdir: str = ""  # normalised; empty for the job folder
    directory: str = ""  # the absolute job folder on the submitter's machine, where known
    enters: str | None = None  # see NodeFrame
    image: ContainerImage | None = None  # a file is named as typed
    hold: bool = False
    custom_attributes: tuple[str, ...] = ()  # the names in `ad` that +Name or MY.Name set
    requests_cpus: bool = False  # whether RequestCpus is the description's own
    transfer_executable: bool = True
    transfer_input: bool = True
    should_transfer_files: str = "IF_NEEDED"  # or YES, or NO
    transfer_input_files: tuple[str, ...] = ()
    transfer_output_files: tuple[str, ...] | None = None
    transfer_output_remaps: dict[str, str] = {}
    transfer_checkpoint_files: tuple[str, ...] | None = None
    preserve_relative_paths: bool = False
    transfer_new_folders: bool = False  # Roost's own: new files in subfolders come back too

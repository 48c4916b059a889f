"""From a job and its uploaded folder to what a machine must put in the sandbox."""

from functools import lru_cache

from msgspec import Struct, structs

from roost.classad import Ad
from roost.protocol import ContainerImage, InPlace, InputFile, InputUrl

from . import paths, placeholders
from .destinations import log_destination, sandbox_path
from .inputs import Input, initial_directory, named_inputs, runs_in_place, url_name, walk
from .job import Job
from .views import ManifestView


class StagingError(ValueError):
    """The job cannot start as described. The message is for its owner."""


class UnfilledPlaceholder(StagingError):
    """A `$$(...)` has no value on this machine."""


class Staging(Struct, kw_only=True):
    """The fields of a Claim that concern files."""

    executable: str
    executable_transferred: bool = True
    stdin: str | None = None
    merge_stderr: bool = False
    inputs: list[InputFile] = []
    directories: list[str] = []
    urls: list[InputUrl] = []
    outputs: list[str] | None = None
    new_folders: bool = False
    in_place: InPlace | None = None
    image: ContainerImage | None = None
    checkpoint_files: list[str] | None = None


def bind(job: Job, job_ad: Ad, machine_ad: Ad, filled: dict[str, str] | None = None) -> Job:
    """The job with each `$$(...)` filled in from the slot that it got.

    `filled` collects their values, and one that it has already is used as it is.
    """
    if not uses_placeholders(job):
        return job
    known = {} if filled is None else filled

    def value(placeholder: placeholders.Placeholder) -> str:
        try:
            if placeholder.text not in known:
                known[placeholder.text] = placeholder.value(job_ad, machine_ad)
            return known[placeholder.text]
        except placeholders.Unfilled as error:
            raise UnfilledPlaceholder(str(error)) from None

    def fill(text: str) -> str:
        return placeholders.fill(text, value)

    def fill_list(entries: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if entries is None:
            return None
        filled = (fill(entry).split(",") for entry in placeholders.list_entries(entries))
        return tuple(name.strip() for names in filled for name in names if name.strip())

    def fill_attribute(text: str) -> str:
        return placeholders.fill(text, lambda each: value(each).replace('"', r"\""))

    return structs.replace(
        job,
        ad=job.ad | {name: fill_attribute(text) for name, text in _custom_attributes(job).items()},
        executable=fill(job.executable),
        arguments=placeholders.fill_arguments(job.arguments, value),
        environment={name: fill(text) for name, text in job.environment.items()},
        input=job.input and fill(job.input),
        output=job.output and fill(job.output),
        error=job.error and fill(job.error),
        initialdir=fill(job.initialdir),
        transfer_input_files=fill_list(job.transfer_input_files),
        transfer_output_files=fill_list(job.transfer_output_files),
        transfer_checkpoint_files=fill_list(job.transfer_checkpoint_files),
        transfer_output_remaps={
            fill(name): fill(place) for name, place in job.transfer_output_remaps.items()
        },
    )


def uses_placeholders(job: Job) -> bool:
    texts = (
        job.executable,
        job.input or "",
        job.output or "",
        job.error or "",
        job.initialdir,
        *job.arguments,
        *job.environment.values(),
        *job.transfer_input_files,
        *(job.transfer_output_files or ()),
        *(job.transfer_checkpoint_files or ()),
        *job.transfer_output_remaps,
        *job.transfer_output_remaps.values(),
        *_custom_attributes(job).values(),
    )
    return placeholders.MARK in " ".join(texts)


def _custom_attributes(job: Job) -> dict[str, str]:
    return {name: job.ad[name] for name in job.custom_attributes if name in job.ad}


def with_real_initialdir(job: Job, files: ManifestView) -> Job:
    """The job whose results go to the directory that its loosely typed initialdir means."""
    real = initial_directory(job, files)
    return job if real == job.initialdir else structs.replace(job, initialdir=real)


def stage(job: Job, files: ManifestView) -> Staging:
    """What the machine needs for a job that has been through `bind`."""
    merge_stderr = job.output is not None and (
        job.output == job.error or log_destination(job, "stdout") == log_destination(job, "stderr")
    )
    if runs_in_place(job):
        return _in_place(job, merge_stderr)
    sandbox = _Sandbox(files, job.arguments)
    executable, stdin, image = job.executable, job.input, job.image
    for named in named_inputs(job, initial_directory(job, files)):
        target = sandbox.add(named)
        if named.command == "executable":
            executable = target
        elif named.command == "input":
            stdin = target
        elif image and named.command == "container_image":
            image = structs.replace(image, name=target)
    if job.transfer_executable:
        sandbox.inputs[executable] = structs.replace(sandbox.inputs[executable], executable=True)
    return Staging(
        executable=executable,
        executable_transferred=job.transfer_executable,
        stdin=stdin,
        image=image,
        merge_stderr=merge_stderr,
        inputs=list(sandbox.inputs.values()),
        directories=list(sandbox.directories),
        urls=list(sandbox.urls.values()),
        outputs=_sandbox_paths(job.transfer_output_files),
        new_folders=job.transfer_new_folders,
        checkpoint_files=_sandbox_paths(job.transfer_checkpoint_files),
    )


def _in_place(job: Job, merge_stderr: bool) -> Staging:
    folder = paths.forward(job.directory)

    def absolute(path: str) -> str:
        return paths.normalise(paths.forward(path), folder)

    stdout, stderr = log_destination(job, "stdout"), log_destination(job, "stderr")
    directory = absolute(job.initialdir)
    return Staging(
        executable=absolute(job.executable),
        executable_transferred=False,
        stdin=job.input and paths.normalise(paths.forward(job.input), directory),
        merge_stderr=merge_stderr,
        outputs=[],
        in_place=InPlace(
            directory=directory,
            stdout=stdout and absolute(stdout),
            stderr=stderr and absolute(stderr),
        ),
    )


def _sandbox_paths(listed: tuple[str, ...] | None) -> list[str] | None:
    if listed is None:
        return None
    try:
        found = list(dict.fromkeys(map(sandbox_path, listed)))
    except ValueError as error:
        raise StagingError(str(error)) from None
    return [path or "." for path in found]


class _Sandbox:
    """Collects inputs by their sandbox path. As in HTCondor, the later of two wins."""

    def __init__(self, files: ManifestView, arguments: tuple[str, ...]) -> None:
        self.files = files
        self.arguments = arguments
        self.inputs: dict[str, InputFile] = {}
        self.directories: dict[str, None] = {}
        self.urls: dict[str, InputUrl] = {}

    def add(self, named: Input) -> str:
        if paths.url_scheme(named.typed) and named.command != "executable":
            return self._add_url(named.typed)
        source = paths.resolve(self.files, named.typed, named.base)
        if source is None:
            raise StagingError(f'"{named.typed}" ({named.command}) {self.files.absence}')
        target = named.target_for(source, self.arguments)
        if self.files.kind(source) == "directory":
            if named.command != "transfer_input_files":
                raise StagingError(f'"{named.typed}" ({named.command}) is a folder, not a file.')
            inputs, directories = _tree(self.files, source, target)
            self.inputs |= inputs
            self.directories |= directories
            return target
        target = target or paths.last_name(source)
        entry = self.files.entry(source)
        self.inputs[target] = InputFile(target, entry.sha256, entry.size, entry.executable)
        return target

    def _add_url(self, url: str) -> str:
        try:
            name = url_name(url)
        except ValueError as error:
            raise StagingError(str(error)) from None
        self.urls[name] = InputUrl(path=name, url=url)
        return name


@lru_cache(maxsize=32)
def _tree(
    files: ManifestView, source: str, target: str
) -> tuple[dict[str, InputFile], dict[str, None]]:
    """A directory's files and empty directories. All jobs of a batch tend to ask for the same."""
    inputs, directories = {}, dict[str, None]()
    for path, place in walk(files, source, target):
        if files.kind(path) == "file":
            entry = files.entry(path)
            inputs[place] = InputFile(place, entry.sha256, entry.size, entry.executable)
        elif place and not files.names(path):
            directories[place] = None
    return inputs, directories

"""The commands that run a job in a container image."""

from typing import Any

from roost import images
from roost.images import DOCKER, Kind
from roost.protocol import ContainerImage

from . import conversions as to
from . import paths, quoting
from .findings import Mistake, shown
from .placeholders import MARK
from .values import Values

COMMANDS = ("container_image", "docker_image")
ATTRIBUTES = ("ContainerImage", "DockerImage", "WantContainer", "WantDocker")
UNIVERSES = {"container": "container_image", "docker": "docker_image"}


def image_name(values: Values) -> str:
    """A URL or a path; empty without an image."""
    if name := quoting.unquote(values.get("docker_image")):
        return DOCKER + name.removeprefix(DOCKER)
    name = quoting.unquote(values.get("container_image"))
    # To HTCondor any other bare name is a folder, so it is never looked for in a registry.
    tagged = ":" in name or images.has_host(name)
    if tagged and images.kind_of(name) is Kind.FOLDER and images.is_reference(name):
        return DOCKER + name
    return name


def clause(values: Values) -> str:
    """What the job's image needs of a machine."""
    kind = images.kind_of(name) if (name := image_name(values)) else None
    return f"TARGET.{kind}" if kind else ""


def read(values: Values, fields: dict[str, Any], ad: dict[str, str]) -> None:
    if values.get("docker_image") and values.get("container_image"):
        raise Mistake("contradiction", "It contradicts docker_image. Remove one of the two.")
    if not (name := image_name(values)):
        return
    command = "docker_image" if values.get("docker_image") else "container_image"
    image = ContainerImage(
        name=name,
        transferred=_is_transferred(values, name),
        keeps_entrypoint=command == "docker_image"
        and not to.truth(values.get("docker_override_entrypoint") or "false"),
        pull_always=_pulls_always(values),
    )
    in_place = values.get("should_transfer_files").upper() in ("NO", "FALSE")
    text = to.string(quoting.unquote(values.get(command)))
    if command == "docker_image":
        ad |= {"DockerImage": text, "WantDocker": "true"}
    else:
        ad |= {"ContainerImage": text, "WantContainer": "true"}
    if problem := _problem(image, in_place):
        values.advise("error", "bad-image", problem)
    fields["image"] = image


def _is_transferred(values: Values, name: str) -> bool:
    wanted = to.truth(values.get("transfer_container") or "true")
    return wanted and images.kind_of(name) is Kind.FILE and not name.startswith("/cvmfs/")


def _pulls_always(values: Values) -> bool:
    policy = values.get("docker_pull_policy").lower()
    if policy not in ("", "always", "missing"):
        values.advise("error", "bad-value", 'docker_pull_policy is "always" or "missing".')
    return policy == "always"


def _problem(image: ContainerImage, in_place: bool) -> str | None:
    kind, name = images.kind_of(image.name), shown(image.name)
    if in_place:
        return (
            'A container cannot see the job folder, so remove "should_transfer_files = NO". '
            "Data on a share reaches it as a machine's DATASET."
        )
    if MARK in image.name:
        return "An image's name cannot hold $$(...). Write one queue statement for each image."
    if kind is None:
        return (
            f"{name} is not an image's name. Write it like docker://python:3.12, in lower case, "
            "or name a .sif file."
        )
    if kind in (Kind.FILE, Kind.FOLDER) and not (image.transferred or image.name.startswith("/")):
        if kind is Kind.FILE or paths.is_absolute(image.name):
            return f"{name} is not transferred, so name it by its full path on the Linux machines."
        return (
            f"{name} would be a folder, and a folder image cannot be transferred. Pack it as a "
            ".sif file, give its full path on the machines, or put docker:// before a registry's."
        )
    return None

"""The names of container images, which the submitter and the machine must read alike."""

import re
from enum import StrEnum

DOCKER = "docker://"
FILE_ENDINGS = (".sif", ".simg", ".img", ".sqsh", ".squashfs")
MAX_NAME_LENGTH = 500

_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]{1,5})?"
_PART = r"[a-z0-9][a-z0-9._-]*"
_REFERENCE = re.compile(
    rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@sha(?:256|512):[0-9a-f]{{64,}})?",
    re.ASCII,
)


class Kind(StrEnum):
    """By the attribute of the machines that can run it."""

    REGISTRY = "HasDockerURL"
    LIBRARY = "HasApptainer"
    FILE = "HasSIF"
    FOLDER = "HasSandboxImage"


def is_reference(text: str) -> bool:
    """Whether it is like python:3.12. No such text can pass for an option or a path."""
    return len(text) <= MAX_NAME_LENGTH and _REFERENCE.fullmatch(text) is not None


def has_host(reference: str) -> bool:
    first, slash, _ = reference.partition("/")
    return bool(slash) and (first == "localhost" or "." in first or ":" in first)


def kind_of(name: str) -> Kind | None:
    """For a URL or a path. None: it cannot be an image."""
    scheme, is_url, reference = name.partition("://")
    if not is_url:
        return Kind.FILE if name.lower().endswith(FILE_ENDINGS) else Kind.FOLDER
    kinds = {"docker": Kind.REGISTRY, "oras": Kind.LIBRARY, "library": Kind.LIBRARY}
    return kinds.get(scheme) if is_reference(reference) else None

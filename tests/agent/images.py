"""A tiny image for Podman, and stand-ins for Docker and Apptainer."""

import contextlib
import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.programs import require

HERE = Path(__file__).parent


def make_folder_image(folder):
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (folder / name).mkdir(parents=True)
    busybox = shutil.copy(require("busybox"), folder / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (folder / "bin" / name).symlink_to("busybox")
    (folder / "etc/image").write_text("inside\n")
    return folder


def podman(*arguments):
    return subprocess.run(["podman", *arguments], check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def podman_image(folder):
    """Its name. It would run as root, and its entrypoint marks what it starts."""
    require("podman")
    if os.geteuid():
        pytest.skip("needs root, for Podman")
    archive = shutil.make_archive(folder / "image", "tar", make_folder_image(folder / "root"))
    name = f"localhost/roost-test-{uuid.uuid4().hex}:1"
    changes = ('ENTRYPOINT ["/bin/env", "ENTERED=yes"]', 'CMD ["echo", "own command"]', "USER 0")
    podman("import", *(f"--change={each}" for each in changes), archive, name)
    try:
        yield name
    finally:
        podman("rmi", "--force", name)


class Fake:
    """`fake_runtime.py`, installed under a runtime's name."""

    def __init__(self, folder, name):
        self.folder, self.program = folder, folder / name
        self.program.write_text(f"#!/usr/bin/python3 -S\n{(HERE / 'fake_runtime.py').read_text()}")
        self.program.chmod(0o755)
        (folder / "calls").touch()
        (folder / "calls").chmod(0o666)
        folder.chmod(0o755)

    def calls(self, verb):
        lines = map(json.loads, (self.folder / "calls").read_text().splitlines())
        return [call for call in lines if verb in call["argv"][:2]]

    def containers(self):
        return list(self.folder.glob("*.container"))

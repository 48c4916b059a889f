"""Installers and commands that already hold the portal's address and a join token."""

import re
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from portal.installers.building import archives, msi
from portal.installers.building.packages import BUNDLE_FOLDER, ZIP_FOLDER
from portal.installers.shelf import Installer, Shelf
from portal.refusals import Refusal

# Nothing that an MSI's SQL or cmd.exe would read as more than text.
_ADDRESS = re.compile(r"https?://[A-Za-z0-9._:\[\]-]+")


def check_address(portal: str) -> str:
    if not _ADDRESS.fullmatch(portal):
        raise Refusal(
            f"An installer cannot hold the address {portal}. Set ROOST_PUBLIC_URL to one such as "
            "https://roost.example.org.",
            code="bad_address",
        )
    return portal


def public_path(installer: Installer) -> str:
    return f"/installers/{installer.file}"


@dataclass(frozen=True)
class Invitation:
    portal: str
    token: str

    def within(self, shelf: Shelf, installer: Installer) -> bytes:
        plain = shelf.path / installer.file
        variables = f"portal={shlex.quote(self.portal)}\ntoken={self.token}\n".encode()
        if installer.kind == "tar.gz":
            # Not a Secret: whoever may read the share may lend a machine.
            first = archives.tar_gz({f"{BUNDLE_FOLDER}/invitation": variables}, ends=False)
            return first + plain.read_bytes()
        if installer.kind == "deb":
            control, data = archives.read_deb(plain.read_bytes())
            return archives.deb({**control, "invitation": archives.Secret(variables)}, data)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copyfile(plain, Path(folder, installer.file))
            if installer.kind == "msi":
                msi.personalise(copy, {"PORTAL": self.portal, "TOKEN": self.token})
            else:
                archives.add_to_zip(copy, {f"{ZIP_FOLDER}/invitation.cmd": self._batch_file()})
            return copy.read_bytes()

    def _batch_file(self) -> bytes:
        return (
            f'set "ROOST_PORTAL=--portal {self.portal}"\r\n'
            f'if not defined ROOST_JOIN_TOKEN set "ROOST_JOIN_TOKEN={self.token}"\r\n'
        ).encode()

    def linux_line(self, script: Installer) -> str:
        """The script's hash is in the line, and the installers' hashes are in the script."""
        url = shlex.quote(self.portal + public_path(script))
        return (
            f'f=$(mktemp) && curl -fsSgk -o "$f" {url} && '
            f'echo "{script.sha256}  $f" | sha256sum -c && '
            f'sudo sh "$f" --portal {shlex.quote(self.portal)} --token {self.token}'
        )

    def windows_line(self, package: Installer) -> str:
        return f"msiexec /i {package.file} /qn PORTAL={self.portal} TOKEN={self.token}"

    def plain_line(self) -> str:
        portal = shlex.quote(self.portal)
        return f"roost-agent run --portal {portal} --token {self.token} --state roost-agent-state"

"""The pinned packages that installers are made of, fetched once and checked at every use."""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
import requests

from portal.refusals import Refusal

System = Literal["linux", "windows"]

PYTHON_VERSION = "3.12"
WHEEL_PLATFORMS: dict[System, str] = {"linux": "manylinux2014_x86_64", "windows": "win_amd64"}
CONDA_PLATFORMS: dict[System, str] = {"linux": "linux-64", "windows": "win-64"}
_portal = Path(__file__).resolve().parents[2]
# A wheel carries packaging/ inside the package; a checkout has it beside it.
PACKAGING = (_portal if (_portal / "packaging").is_dir() else _portal.parent) / "packaging"


class Part(msgspec.Struct, frozen=True):
    name: str
    version: str
    file: str
    sha256: str

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")


def pinned(system: System) -> list[Part]:
    text = (PACKAGING / "parts.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Part]])[system]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pip_download(system: System, folder: Path, *arguments: str) -> None:
    """pip knows the index, the proxy and the certificates that this site uses."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--no-deps", "--only-binary=:all:", "--dest", str(folder)]
    command += ["--platform", WHEEL_PLATFORMS[system], "--python-version", PYTHON_VERSION]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Refusal(
            f"pip could not download the wheels for {system}. It said:\n{done.stderr[-1500:]}",
            code="download_failed",
        )


class Store:
    def __init__(self, cache: Path | None = None, channel: str = "conda-forge") -> None:
        self.cache = cache or platformdirs.user_cache_path("roost") / "parts"
        self._channel = channel

    def unpack(self, system: System, folder: Path) -> dict[Part, Path]:
        """Gives each part a subfolder."""
        from rattler.package_streaming import extract

        parts = {part: folder / part.name for part in pinned(system)}
        self.fetch(system, list(parts))
        for part, target in parts.items():
            if part.is_wheel:
                with zipfile.ZipFile(self.path(system, part)) as wheel:
                    wheel.extractall(target)
            else:
                extract(self.path(system, part), target)
        return parts

    def path(self, system: System, part: Part) -> Path:
        return self.cache / system / part.file

    def fetch(self, system: System, parts: list[Part]) -> None:
        lacking = [part for part in parts if not _matches(self.path(system, part), part)]
        if not lacking:
            return
        (self.cache / system).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.cache) as scratch:
            folder = Path(scratch)
            if wheels := [part for part in lacking if part.is_wheel]:
                lines = [f"{w.name}=={w.version} --hash=sha256:{w.sha256}\n" for w in wheels]
                (folder / "wanted.txt").write_text("".join(lines))
                pip_download(system, folder, "--require-hashes", "-r", str(folder / "wanted.txt"))
            for part in lacking:
                if not part.is_wheel:
                    self._download(system, part, folder / part.file)
                if not _matches(folder / part.file, part):
                    raise Refusal(
                        f"The download of {part.file} does not have its pinned SHA-256, so it "
                        "was not used. Check the mirror or proxy that served it.",
                        code="wrong_hash",
                    )
                (folder / part.file).replace(self.path(system, part))

    def _download(self, system: System, part: Part, target: Path) -> None:
        from rattler import Channel

        url = f"{Channel(self._channel).base_url}{CONDA_PLATFORMS[system]}/{part.file}"
        try:
            with requests.get(url, stream=True, timeout=60) as answer, target.open("wb") as file:
                answer.raise_for_status()
                file.writelines(answer.iter_content(2**20))
        except requests.RequestException as error:
            raise Refusal(
                f"Could not download {part.file}: {error}. Set ROOST_CONDA_CHANNEL to a mirror of "
                f"conda-forge, or put the file in {self.cache / system}.",
                code="download_failed",
            ) from None


def _matches(path: Path, part: Part) -> bool:
    return path.is_file() and sha256_of(path) == part.sha256

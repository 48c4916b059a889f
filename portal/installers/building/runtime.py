"""A CPython of the agent's own, with the libraries that Roost imports, as one plain folder.

It also runs `.py` jobs on machines that have no other, so it keeps the standard library and
finds its modules as any Python does.
"""

import shutil
import struct
import subprocess
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from portal.installers.building.parts import PACKAGING, PYTHON_VERSION, Part, System

_TAG = PYTHON_VERSION.replace(".", "")
_UNUSED_MODULES = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "lib-dynload", "config-*", "test", "*.orig", "venv"),
    *("ensurepip", "idlelib", "lib2to3", "pydoc_data", "tkinter", "turtle*", "curses", "msilib"),
)
# Those without their libraries, and _wmi, with which platform.platform() crashes under Wine.
_UNUSED_EXTENSIONS = (
    *("_test*", "_ctypes_test*", "xx*", "_xx*", "_tkinter*", "_curses*", "readline*", "_crypt*"),
    *("nis*", "ossaudiodev*", "_msi*", "_wmi*"),
)
_LINUX_LIBRARIES = (
    *("libbz2.so.1.0", "libcrypto.so.3", "libexpat.so.1", "libffi.so.8", "liblzma.so.5"),
    *("libsqlite3.so.0", "libssl.so.3", "libuuid.so.1", "libz.so.1"),
)
_WINDOWS_LIBRARIES = (
    *("ffi-8.dll", "libbz2.dll", "libcrypto-3-x64.dll", "libexpat.dll", "liblzma.dll"),
    *("libssl-3-x64.dll", "sqlite3.dll", "vcruntime140.dll", "vcruntime140_1.dll", "zlib.dll"),
)
SITE: dict[System, str] = {
    "linux": f"lib/python{PYTHON_VERSION}/site-packages",
    "windows": "Lib/site-packages",
}
LAUNCHER_PART = "distlib"

Unpacked = dict[Part, Path]


@dataclass(frozen=True)
class Compiler:
    """Byte code spares each start from a read-only place some seconds and megabytes."""

    linux_parts: Unpacked

    def compile(self, folder: Path, *, keep_sources: bool) -> None:
        python = _python(self.linux_parts) / "bin" / f"python{PYTHON_VERSION}"
        command = [str(python), "-I", "-m", "compileall", "-q", "-d", folder.name, str(folder)]
        # By hash, since installers and shares do not keep a file's time.
        command += ["--invalidation-mode", "checked-hash", *([] if keep_sources else ["-b"])]
        with suppress(OSError):  # a host that cannot run x86-64 programs ships the sources alone
            subprocess.run(command, check=True, capture_output=True)
        for compiled in [] if keep_sources else folder.rglob("*.pyc"):
            compiled.with_suffix(".py").unlink()


def lay_out(system: System, parts: Unpacked, compiler: Compiler, root: Path) -> None:
    (_lay_out_linux if system == "linux" else _lay_out_windows)(parts, compiler, root)
    site = root / SITE[system]
    unused = shutil.ignore_patterns("tests", "*.pyi", "py.typed", "*.c", "RECORD")
    for part, folder in parts.items():
        if part.is_wheel and part.name != LAUNCHER_PART:
            shutil.copytree(folder, site, ignore=unused, dirs_exist_ok=True)
    compiler.compile(site, keep_sources=False)


def _lay_out_linux(parts: Unpacked, compiler: Compiler, root: Path) -> None:
    python, library = _python(parts), f"lib/python{PYTHON_VERSION}"
    _copy_stripped(python / "bin" / f"python{PYTHON_VERSION}", root / "bin" / "python3")
    for extension in _extensions(python / library / "lib-dynload", "*.so"):
        _copy_stripped(extension, root / library / "lib-dynload" / extension.name)
    for name in _LINUX_LIBRARIES:
        _copy_stripped(_find(parts, f"lib/{name}"), root / "lib" / name)
    _zip_standard_library(python / library, compiler, root / "lib" / f"python{_TAG}.zip")
    (root / SITE["linux"]).mkdir()
    shutil.copy(PACKAGING / "linux" / "sitecustomize.py", root / SITE["linux"])


def _lay_out_windows(parts: Unpacked, compiler: Compiler, root: Path) -> None:
    python = _python(parts)
    (root / "DLLs").mkdir(parents=True)
    for name in ("python.exe", "pythonw.exe", "python3.dll", f"python{_TAG}.dll"):
        shutil.copy(python / name, root)
    for extension in _extensions(python / "DLLs", "*.pyd"):
        shutil.copy(extension, root / "DLLs")
    for name in _WINDOWS_LIBRARIES:
        shutil.copy(_find(parts, f"Library/bin/{name}"), root)
    _zip_standard_library(python / "Lib", compiler, root / f"python{_TAG}.zip")


def _python(parts: Unpacked) -> Path:
    return next(folder for part, folder in parts.items() if part.name == "python")


def _find(parts: Unpacked, path: str) -> Path:
    return next(folder / path for folder in parts.values() if (folder / path).exists())


def _extensions(folder: Path, pattern: str) -> list[Path]:
    found = folder.glob(pattern)
    return [path for path in found if not any(fnmatch(path.name, p) for p in _UNUSED_EXTENSIONS)]


def _zip_standard_library(source: Path, compiler: Compiler, target: Path) -> None:
    """Not compressed: each installer compresses it better as a whole."""
    loose = target.with_suffix("")
    shutil.copytree(source, loose, ignore=_UNUSED_MODULES)
    compiler.compile(loose, keep_sources=False)
    with zipfile.ZipFile(target, "w") as archive:
        for module in sorted(loose.rglob("*.py*")):
            archive.writestr(zipfile.ZipInfo(str(module.relative_to(loose))), module.read_bytes())
    shutil.rmtree(loose)


def _copy_stripped(source: Path, target: Path) -> None:
    """Drops what follows an ELF file's last segment: symbols that only a debugger reads."""
    data = bytearray(source.read_bytes())
    table, size, count = struct.unpack_from("<Q14xHH", data, 0x20)
    segments = [struct.unpack_from("<8xQ16xQ", data, table + size * n) for n in range(count)]
    struct.pack_into("<Q", data, 0x28, 0)  # the table of sections goes too
    struct.pack_into("<HH", data, 0x3C, 0, 0)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(data[: max(offset + length for offset, length in segments)])
    target.chmod(0o755)

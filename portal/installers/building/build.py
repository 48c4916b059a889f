"""One build of every installer."""

import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import roost
from portal.installers.building import msi, packages, parts, trees
from portal.installers.building.parts import Store, System
from portal.installers.building.runtime import Compiler, Unpacked
from portal.installers.shelf import Installer, Kind, Shelf

Writer = Callable[[Path, str, Path], None]
WRITERS: dict[System, dict[Kind, tuple[str, Writer]]] = {
    "linux": {
        "tar.gz": ("roost-agent-{}-linux-x86_64.tar.gz", packages.write_bundle),
        "deb": ("roost-agent_{}_amd64.deb", packages.write_deb),
    },
    "windows": {
        "zip": ("roost-agent-{}-windows-x64.zip", packages.write_zip),
        "msi": ("roost-agent-{}-windows-x64.msi", msi.write),
    },
}


def build(shelf: Shelf, store: Store, say: Callable[[str], object]) -> list[Installer]:
    """Leaves the MSI out if its tools are missing. A failure leaves the shelf as it was."""
    with shelf.workbench() as bench, tempfile.TemporaryDirectory(dir=bench) as scratch:
        work = Path(scratch)
        say("Fetching and checking the parts")
        unpacked = {system: store.unpack(system, work / "parts" / system) for system in WRITERS}
        compiler = Compiler(unpacked["linux"])
        say("Packing the installers")
        with ThreadPoolExecutor() as threads:
            both = [
                threads.submit(_build_for, system, unpacked[system], compiler, work / system, bench)
                for system in WRITERS
            ]
        built = [installer for future in both for installer in future.result()]
        built.append(write_script(built, bench))
        shelf.stock(bench, built)
    return built


def _build_for(
    system: System, unpacked: Unpacked, compiler: Compiler, tree: Path, out: Path
) -> list[Installer]:
    trees.lay_out(system, unpacked, compiler, tree)
    built = []
    for kind, (pattern, write) in WRITERS[system].items():
        if kind != "msi" or not msi.missing_packages():
            target = out / pattern.format(roost.__version__)
            write(tree, roost.__version__, target)
            built.append(described(kind, target))
    return built


def write_script(built: list[Installer], out: Path) -> Installer:
    deb, bundle = (next(i for i in built if i.kind == kind) for kind in ("deb", "tar.gz"))
    text = trees.filled(
        "linux/install.sh",
        VERSION=deb.version,
        DEB_FILE=deb.file,
        DEB_SHA256=deb.sha256,
        BUNDLE_FILE=bundle.file,
        BUNDLE_SHA256=bundle.sha256,
    )
    (out / "install.sh").write_text(text)
    return described("sh", out / "install.sh")


def described(kind: Kind, path: Path) -> Installer:
    return Installer(kind, roost.__version__, path.name, path.stat().st_size, parts.sha256_of(path))

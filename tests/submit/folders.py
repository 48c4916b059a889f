"""Takes a job folder the way that a submission does, with no portal."""

import hashlib
import struct
from dataclasses import dataclass

from roost.classad import Ad, parse
from roost.manifest import Entry, Manifest
from roost.submit.planning import plan
from roost.submit.review import Review, review
from roost.submit.source import Source
from roost.submit.staging import bind, stage
from roost.submit.views import DiskView, ManifestView, manifest_path

SCRIPT = "#!/bin/sh\ntrue\n"
MACHINES = {
    "linux": {"OpSys": "LINUX", "Arch": "X86_64", "HasPython": True, "Cpus": 4},
    "arm": {"OpSys": "LINUX", "Arch": "aarch64", "HasUrlTransfer": True, "Cpus": 2},
    "windows": {"OpSys": "WINDOWS", "Arch": "X86_64", "HasPython": True, "HasPowerShell": True},
    "bare-windows": {"OpSys": "WINDOWS", "Arch": "X86_64"},
}


def elf(machine=62):
    return b"\x7fELF\x02\x01" + bytes(12) + struct.pack("<H", machine) + bytes(44)


def pe(machine=0x8664):
    return b"MZ" + bytes(58) + struct.pack("<I", 64) + b"PE\0\0" + struct.pack("<H", machine)


def write(root, files):
    """A name that ends in a slash is a directory. In a list, a file's content is its name."""
    if not isinstance(files, dict):
        files = {name: name for name in files}
    for name, content in files.items():
        path = root / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def upload(disk, view_paths):
    """The view of a manifest with these files, and its blobs."""
    manifest, blobs = Manifest(), {}
    for path in view_paths:
        if disk.kind(path) == "directory":
            manifest.directories.append(manifest_path(path))
            continue
        content = disk.disk_path(path).read_bytes()
        sha256 = hashlib.sha256(content).hexdigest()
        blobs[sha256] = content
        manifest.files.append(Entry(manifest_path(path), sha256, len(content)))
    return ManifestView(manifest, lambda sha256, limit: blobs[sha256][:limit]), blobs


def source(description):
    """The executable is run.sh, and there is one job, unless the description says otherwise."""
    if "executable =" not in description.replace("transfer_executable", ""):
        description = f"executable = run.sh\n{description}"
    if "queue" not in description:
        description += "\nqueue"
    return Source(description + "\n")


@dataclass
class Submitted:
    review: Review
    files: ManifestView
    blobs: dict

    def job(self, proc=0, on="linux"):
        step = next(step for step in self.review.steps if proc < step.first + step.count)
        job = step.job(1, proc)
        return bind(job, Ad.from_text(job.ad), Ad(MACHINES[on]))

    def staging(self, proc=0, on="linux"):
        return stage(self.job(proc, on), self.files)

    def sandbox(self, proc=0, on="linux"):
        """Each input but run.sh, with its content."""
        staging = self.staging(proc, on)
        return {f"{path}/": None for path in staging.directories} | {
            each.path: self.blobs[each.sha256].decode("latin-1")
            for each in staging.inputs
            if each.path != "run.sh"
        }

    def machines(self, proc=0):
        """The machines that pass the job's own requirements and the added ones."""
        ad = self.review.steps[0].job(1, proc).ad
        demands = [parse(ad.get(name, "true")) for name in ("Requirements", "PlatformRequirements")]
        return {
            name
            for name, machine in MACHINES.items()
            if all(demand.holds(Ad.from_text(ad), Ad(machine)) for demand in demands)
        }


class JobFolder:
    def __init__(self, root):
        self.root = root
        write(root, {"run.sh": SCRIPT})

    def plan(self, description):
        return plan(source(description), DiskView(self.root), local=True)

    def check(self, description, files=()):
        write(self.root, files)
        return review(self.plan(description), DiskView(self.root))

    def finding(self, description, files=()):
        findings = self.check(description, files).findings
        assert len(findings) == 1, findings
        return findings[0]

    def submit(self, description, files=()):
        """Check on the disk, upload what is needed, and check again on the manifest."""
        local = self.check(description, files)
        assert local.ok, local.findings
        view, blobs = upload(DiskView(self.root), local.needed)
        remote = review(plan(self.plan(description).source, view), view)
        assert remote.findings == local.findings
        assert [step.facts for step in remote.steps] == [step.facts for step in local.steps]
        return Submitted(remote, view, blobs)

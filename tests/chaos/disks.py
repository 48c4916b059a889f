"""Small file systems in memory, which a test can fill."""

import errno
import os
import subprocess
import threading
from contextlib import contextmanager

_FILES = 1_000_000


class Disk:
    def __init__(self, path, megabytes=2048):
        self.path, self._usual = path, f"size={megabytes}m,nr_inodes={_FILES}"

    def __enter__(self):
        self.path.mkdir(exist_ok=True)
        options = f"{self._usual},mode=755"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "chaos", self.path], check=True)
        return self

    def __exit__(self, *error):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def _remount(self, options):
        assert os.path.ismount(self.path)
        command = ["mount", "-o", f"remount,{options}", self.path]
        return subprocess.run(command, capture_output=True).returncode == 0

    def _shrink(self):
        """Spares writing gigabytes. It fails if the disk's use has just grown."""
        facts = os.statvfs(self.path)
        size = (facts.f_blocks - facts.f_bfree) * facts.f_frsize + 2**20
        return self._remount(f"size={size},nr_inodes={facts.f_files - facts.f_ffree + 20}")

    @contextmanager
    def full(self):
        """As on ext4, there is no room for a new folder either. What is freed is soon taken."""
        ballast, over, names = self.path / "ballast", threading.Event(), []

        def fill():
            with _until_full():
                while True:
                    file.write(bytes(2**18))
            with _until_full():
                while True:
                    (name := self.path / f"ballast{len(names)}").touch()
                    names.append(name)

        def keep_full():
            while not over.wait(0.05):
                fill()

        with ballast.open("wb", buffering=0) as file:
            assert any(self._shrink() for _ in range(100))
            fill()
            (keeper := threading.Thread(target=keep_full)).start()
            try:
                yield
            finally:
                over.set()
                keeper.join()
                assert self._remount(self._usual)
                for name in (ballast, *names):
                    name.unlink()


@contextmanager
def _until_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise

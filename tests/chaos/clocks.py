"""Wall clocks that a test sets for single processes. The machine's own is never touched."""

import struct
import subprocess
from pathlib import Path

DAY = 86400


class Clock:
    def __init__(self, folder, name):
        library, self._file = folder / "clock.so", folder / f"{name}.clock"
        if not library.exists():
            source = Path(__file__).with_name("clock.c")
            subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
        self._file.write_bytes(bytes(8))
        self.ahead = 0
        self.variables = {"LD_PRELOAD": str(library), "CHAOS_CLOCK": str(self._file)}

    def set(self, seconds_ahead):
        """Every process that has `variables` jumps at once."""
        self.ahead = seconds_ahead
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", seconds_ahead))

"""Prints this machine's NVIDIA GPUs as JSON. Arguments: where the NVML library may be.

It runs as a program of its own, because a driver can hang, crash or keep tens of megabytes.
"""

import contextlib
import ctypes
import json
import sys
from ctypes import byref, c_int, c_uint, c_ulonglong, c_void_p
from typing import Any

TEXT_BYTES = 128
PCI_INFO_BYTES = 128  # begins with the bus id as text


class Nvml:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def call(self, name: str, *arguments: object) -> bool:
        """Tries the function's newer form first. An older driver may have neither."""
        for symbol in (f"nvml{name}", f"nvml{name.rpartition('_v')[0] or name}"):
            if function := getattr(self._library, symbol, None):
                return bool(function(*arguments) == 0)
        return False

    def text(self, name: str, *device: c_void_p) -> str | None:
        buffer = ctypes.create_string_buffer(TEXT_BYTES)
        found = self.call(name, *device, buffer, c_uint(TEXT_BYTES))
        return buffer.value.decode(errors="replace") if found else None

    def numbers(self, name: str, count: int, *device: c_void_p) -> list[int] | None:
        cells = [c_int() for _ in range(count)]
        found = self.call(name, *device, *map(byref, cells))
        return [cell.value for cell in cells] if found else None

    def describe(self, device: c_void_p) -> dict[str, Any]:
        found: dict[str, Any] = {
            "DeviceName": self.text("DeviceGetName", device),
            "DeviceUuid": self.text("DeviceGetUUID", device),
            "NvidiaDriver": self.text("SystemGetDriverVersion"),
        }
        memory, pci = (c_ulonglong * 3)(), ctypes.create_string_buffer(PCI_INFO_BYTES)
        if self.call("DeviceGetMemoryInfo", device, memory):
            found["GlobalMemoryMb"] = memory[0] // 2**20
        if self.call("DeviceGetPciInfo_v3", device, pci):
            found["DevicePciBusId"] = pci.value.decode(errors="replace")
        if capability := self.numbers("DeviceGetCudaComputeCapability", 2, device):
            found["Capability"] = float(f"{capability[0]}.{capability[1]}")
        if ecc := self.numbers("DeviceGetEccMode", 2, device):
            found["ECCEnabled"] = bool(ecc[0])
        if cuda := self.numbers("SystemGetCudaDriverVersion_v2", 1):
            found["MaxSupportedVersion"] = cuda[0]
            found["DriverVersion"] = float(f"{cuda[0] // 1000}.{cuda[0] % 1000 // 10}")
        return {name: value for name, value in found.items() if value is not None}

    def gpus(self) -> list[dict[str, Any]]:
        found = []
        count = self.numbers("DeviceGetCount_v2", 1) if self.call("Init_v2") else None
        for index in range(count[0] if count else 0):
            device = c_void_p()
            if self.call("DeviceGetHandleByIndex_v2", c_uint(index), byref(device)):
                found.append({"DeviceIndex": index, **self.describe(device)})
        return found


def main(places: list[str]) -> None:
    for place in places:
        with contextlib.suppress(OSError):
            print(json.dumps(Nvml(ctypes.CDLL(place)).gpus()))
            return
    print("[]")


if __name__ == "__main__":
    main(sys.argv[1:])

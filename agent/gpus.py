"""Finds the machine's GPUs, and names a job's share of them."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import resources
from typing import Any

from roost.classad import evaluate, literal
from roost.protocol import AdText, Device

log = logging.getLogger(__name__)
DISCOVERY_SECONDS = 30
SHORT_ID = len("GPU-01234567")


def find_gpus(libraries: Sequence[str]) -> list[Device]:
    """Blocks. Only those that the agent's own CUDA_VISIBLE_DEVICES allows, if it is set."""
    source = resources.files("agent").joinpath("nvml.py").read_text()
    command = [sys.executable, "-I", "-S", "-c", source, *libraries]
    try:
        done = subprocess.run(
            command, input=b"", capture_output=True, timeout=DISCOVERY_SECONDS, check=True
        )
        found = json.loads(done.stdout)
    except (OSError, subprocess.SubprocessError, ValueError):
        log.warning("NVML crashed or did not answer, so no GPU is offered. Try nvidia-smi.")
        return []
    found = [gpu for gpu in found if _visible(gpu)]
    uuids = [gpu.get("DeviceUuid") or f"CUDA{gpu['DeviceIndex']}" for gpu in found]
    short = [uuid[:SHORT_ID] for uuid in uuids]
    ids = short if len(set(short)) == len(short) else uuids
    return [Device(id=each, ad=_ad(each, gpu)) for each, gpu in zip(ids, found, strict=True)]


def _visible(gpu: dict[str, Any]) -> bool:
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return allowed is None or any(
        each == str(gpu["DeviceIndex"]) or (each and gpu.get("DeviceUuid", "").startswith(each))
        for each in map(str.strip, allowed.split(","))
    )


def _ad(device_id: str, gpu: dict[str, Any]) -> AdText:
    values = {"Id": device_id, **gpu}
    if "DeviceUuid" in gpu:
        values["DeviceUuid"] = gpu["DeviceUuid"].removeprefix("GPU-")
    return {name: literal(value) for name, value in values.items()}


def shared_properties(gpus: Sequence[Device]) -> AdText:
    """What they all agree on, as GPUs_Capability and, for older descriptions, CUDACapability."""
    first = gpus[0].ad if gpus else {}
    agreed = [name for name in first if all(gpu.ad.get(name) == first[name] for gpu in gpus)]
    return {prefix + name: first[name] for prefix in ("GPUs_", "CUDA") for name in agreed}


def full_id(gpu: Device) -> str:
    """The container toolkit takes a whole UUID or an index, where CUDA takes a prefix too."""
    if "DeviceUuid" in gpu.ad:
        return f"GPU-{evaluate(gpu.ad['DeviceUuid'])}"
    return gpu.id.removeprefix("CUDA")


def gpu_variables(gpus: Sequence[Device]) -> dict[str, str]:
    ids = ",".join(gpu.id.removeprefix("CUDA") for gpu in gpus)
    return {
        "CUDA_VISIBLE_DEVICES": ids,
        "GPU_DEVICE_ORDINAL": ids,
        "NVIDIA_VISIBLE_DEVICES": ",".join(map(full_id, gpus)),
    }

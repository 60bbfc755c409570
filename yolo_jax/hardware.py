"""What a process runs on, and whether JAX uses it."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from yolo_jax.errors import UserError, install_command

PCI_DEVICES, DEVICE_FILES = Path("/sys/bus/pci/devices"), Path("/dev")
# Google's PCI vendor id, and the device ids of TPUs from v2 to 7x (JAX's hardware_utils.py).
_GOOGLE, _TPUS = 0x1AE0, (0x27, 0x56, 0x5E, 0x62, 0x63, 0x6F, 0x76)
_PACKAGES = ("yolo_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


def wanted_platform() -> str:
    """The first that JAX_PLATFORMS names. Without that, the best that the machine has."""
    if asked := jax.config.values["jax_platforms"] or os.getenv("JAX_PLATFORM_NAME"):
        return str(asked).partition(",")[0]
    for device in PCI_DEVICES.glob("*"):
        vendor, model = (int((device / name).read_text(), 16) for name in ("vendor", "device"))
        if vendor == _GOOGLE and model in _TPUS:
            return "tpu"
    hidden = os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return "cuda" if any(DEVICE_FILES.glob("nvidia[0-9]*")) and not hidden else "cpu"


def check_platform() -> None:
    """Starts the backend, and refuses the CPU in place of an accelerator."""
    wanted = wanted_platform()
    try:
        if jax.default_backend() == "cpu":
            jax.devices(wanted)  # raises with the reason why that one did not start
    except (RuntimeError, AssertionError) as error:  # the second is JAX's for a missing GPU
        extra = "tpu" if wanted == "tpu" else "cuda"
        raise UserError(
            f"JAX cannot use the {wanted} device that is present or asked for: "
            f"{str(error) or 'it found none'}\nInstall its support with "
            f"{install_command(extra)}, end any process that holds the device, or set "
            "JAX_PLATFORMS=cpu to run on the CPU."
        ) from error


def environment() -> dict[str, Any]:
    """What a result records of the software and the devices."""
    versions = {name: version(name) for name in _PACKAGES}
    devices = {"platform": jax.default_backend(), "kind": jax.local_devices()[0].device_kind}
    return {
        "versions": {"python": platform.python_version(), **versions},
        "devices": devices | {"count": jax.device_count(), "hosts": jax.process_count()},
    }

"""Validate the device that runs the networks: the CPU, or a GPU through PyTorch."""

import re

from taxograft.errors import MissingExtraError, TaxograftError

CPU = "cpu"


def check_device(device: str) -> None:
    """Raise an error if `device` is unusable. Falling back to the CPU would be far slower."""
    if device == CPU:
        return
    if not (match := re.fullmatch(r"cuda(?::(0|[1-9][0-9]?))?", device)):
        raise TaxograftError(f"The device is cpu, cuda or a GPU such as cuda:1, not {device!r}.")
    try:
        import torch
    except ImportError as error:
        raise MissingExtraError(f"The device {device}", "torch") from error
    if not torch.backends.cuda.is_built():
        detail = f"PyTorch {torch.__version__} is built without CUDA. Install a CUDA build"
    elif (gpu_count := torch.cuda.device_count()) <= int(match[1] or 0):
        detail = f"PyTorch finds {gpu_count} GPU(s), numbered from 0. Check what nvidia-smi lists"
    else:
        return
    raise TaxograftError(f"The device {device} cannot be used: {detail}, or leave out --device.")

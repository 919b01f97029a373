"""Find the GPUs that torch can use, and explain one that it cannot."""

import os
import subprocess

_COUNT_ONLY = "PYTORCH_NVML_BASED_CUDA_CHECK"


def usable_gpus() -> int:
    """Return how many CUDA GPUs work. `device_count` alone also counts those whose driver is too old for torch."""
    import torch

    # Importing Lightning sets this variable, under which `is_available` only counts the GPUs and starts no driver.
    earlier = os.environ.pop(_COUNT_ONLY, None)
    try:
        return torch.cuda.device_count() if torch.cuda.is_available() else 0
    finally:
        if earlier is not None:
            os.environ[_COUNT_ONLY] = earlier


def unusable_gpu() -> str | None:
    """Return why this machine's GPU cannot be used, and the fix. That is None if it has none, or CUDA works."""
    import torch

    if usable_gpus():
        return None
    if torch.backends.mps.is_available():
        return "This Mac's GPU is not used, since CUDA is the only supported accelerator."
    if torch.cuda.device_count():
        return (
            f"This machine has a GPU, but CUDA does not start in torch {torch.__version__}. "
            "Update the driver, or install a build of torch for the driver's CUDA version."
        )
    if not torch.backends.cuda.is_built() and _has_nvidia_gpu():
        return f"This machine has an NVIDIA GPU, but torch {torch.__version__} has no CUDA. Install a CUDA build."
    return None


def _has_nvidia_gpu() -> bool:
    # A cluster's login node often has the program and no GPU.
    try:
        listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.stdout.startswith(b"GPU ")

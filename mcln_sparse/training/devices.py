"""Where, and in what precision, a model runs."""

import ctypes
import platform

import torch

from mcln_sparse.errors import UserError
from mcln_sparse.models.base import Precision

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(name: str | torch.device | None) -> torch.device:
    """By default a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise UserError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(
            f"There is no {device}: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. "
            "Use --device cpu, or run `mcln doctor`."
        )
    if device.type == "cpu":
        keep_freed_memory()
    return device


def choose_precision(name: Precision | None, device: torch.device) -> Precision:
    """By default bf16 where the hardware computes in it."""
    if name not in (None, "fp32", "bf16"):
        raise UserError(f"Unknown precision {name!r}. Use fp32 or bf16.")
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return name or ("bf16" if native else "fp32")


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the kernel, and faulting it in again doubles a step's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)

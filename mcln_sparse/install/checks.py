"""What `mcln doctor` looks at. Probes import what they try, so that a broken package fails only its own."""

import platform
import shutil
from functools import partial
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

from mcln_sparse.defaults import PLAIN_TORCH, STORE, TEXT_ENCODER
from mcln_sparse.errors import UserError
from mcln_sparse.install.doctor import Check, MissingError

_ROBERTA_FILES = ("config.json", "model.safetensors", "tokenizer.json")
_PACKAGES = ("torch", "numpy", "scipy", "numba", "transformers", "spacy")
_OPERATORS = (
    *("farthest_point_sample", "ball_query", "nearest_neighbours", "scatter_mean"),
    *("attention", "spatial_attention", "add_dropout_norm", "batch_norm_relu"),
)
_REINSTALL = "Make the environment again, with `make setup` or from environment.yml."
_KERNEL_REMEDIES = {
    "cpu": "Check that numba can write its cache, or set NUMBA_CACHE_DIR to a folder where it can.",
    "cuda": "Triton needs a C compiler on PATH, a folder that it can write (TRITON_CACHE_DIR), and the "
    "version that suits torch. The environment of environment.yml has them.",
}


def list_checks(store: Path | None) -> list[Check]:
    checks = [Check("Python", _python, _REINSTALL)]
    checks += [Check(name, partial(_package, name), _REINSTALL) for name in _PACKAGES]
    checks += [
        Check("triton", partial(_extra, "triton", "The CUDA kernels need it."), _REINSTALL),
        Check("GPUs", _gpus, "Run nvidia-smi: the driver must support the CUDA that torch is built for."),
    ]
    for device in _devices():
        remedy = _KERNEL_REMEDIES[device]
        checks += [
            Check(f"{name}, {device}", partial(_trial, "operator", name, device), remedy)
            for name in _OPERATORS
        ]
        checks.append(
            Check(f"built-in engine, {device}", partial(_trial, "engine", "builtin", device), remedy)
        )
        for name, probe in (("MinkowskiEngine", _minkowski_engine), ("torch-scatter", _torch_scatter)):
            remedy = f"Build it for this torch and these GPUs: `mcln extras {name}`."
            checks.append(Check(f"{name}, {device}", partial(probe, device), remedy))
    return [
        *checks,
        Check("RoBERTa", _roberta, "Delete it from the Hugging Face cache and run `mcln doctor --download`."),
        Check("spaCy's English model", _parser, "Uninstall it and run `mcln extras en_core_web_sm`."),
        Check("store", partial(_store, store), "Run `mcln prepare` again."),
    ]


def download_roberta() -> None:
    """Fetch all that any command would ever ask the network for."""
    from huggingface_hub import hf_hub_download

    try:
        for name in _ROBERTA_FILES:
            hf_hub_download(TEXT_ENCODER, name)
    except Exception as error:  # the hub's and its HTTP client's errors have no narrower common class
        raise UserError(
            f"Cannot download {TEXT_ENCODER} ({' '.join(str(error).split())}). Run this on a machine with "
            "internet access and HF_HUB_OFFLINE unset."
        ) from error


def _devices() -> list[str]:
    try:
        import torch
    except Exception:  # torch's own check reports it
        return []
    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def _python() -> str:
    return f"{platform.python_version()} on {platform.platform()}"


def _package(name: str) -> str:
    return import_module(name).__version__


def _require(name: str, purpose: str) -> None:
    if find_spec(name.replace("-", "_")) is None:
        raise MissingError(f"{purpose} To add it: `mcln extras {name}`.")


def _extra(name: str, purpose: str) -> str:
    _require(name, purpose)
    return _package(name.replace("-", "_"))


def _gpus() -> str:
    import torch

    if not torch.cuda.is_available():
        if torch.version.cuda is None:
            raise MissingError("This torch runs on the CPU alone. For GPUs, use environment.yml.")
        if shutil.which("nvidia-smi") is None:
            raise MissingError("There is no NVIDIA driver here. On a cluster, check from within a GPU job.")
        raise MissingError(
            f"torch sees none. Ask the scheduler for one, and check CUDA_VISIBLE_DEVICES and that nvidia-smi "
            f"shows CUDA {torch.version.cuda.split('.')[0]} or newer."
        )
    lines = []
    for index in range(torch.cuda.device_count()):
        torch.ones(1, device=f"cuda:{index}").sum().item()
        gpu = torch.cuda.get_device_properties(index)
        lines.append(f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, architecture {gpu.major}.{gpu.minor}")
    return "\n".join([f"CUDA {torch.version.cuda}", *lines])


def _trial(kind: str, name: str, device: str) -> str:
    from mcln_sparse.install import trials
    from mcln_sparse.ops.dispatch import kernels_are_off

    if kernels_are_off() and name != "minkowski":
        raise MissingError(f"The kernels are turned off by --plain-torch or {PLAIN_TORCH}, so none is tried.")
    return {"operator": trials.try_operator, "engine": trials.try_engine}[kind](name, device)


def _minkowski_engine(device: str) -> str:
    _require("MinkowskiEngine", "Only configs/mcln_minkowski.py needs it.")
    try:
        return f"{metadata.version('MinkowskiEngine')}, {_trial('engine', 'minkowski', device)}"
    except UserError as error:  # the engine's advice is for training, and this check has its own
        raise RuntimeError(error.__cause__ or error) from error


def _torch_scatter(device: str) -> str:
    version = _extra("torch-scatter", "Without it, torch's own scatter is used.")
    from mcln_sparse.install import trials

    return f"{version}, {trials.try_torch_scatter(device)}"


def _roberta() -> str:
    from huggingface_hub import constants, try_to_load_from_cache

    if not all(isinstance(try_to_load_from_cache(TEXT_ENCODER, name), str) for name in _ROBERTA_FILES):
        raise MissingError(
            f"It is not in {constants.HF_HUB_CACHE}, so MCLN's first run needs the network. "
            "To fetch it now: `mcln doctor --download`."
        )
    import torch

    from mcln_sparse.text.encoder import TextEncoder, TextEncoderConfig
    from mcln_sparse.text.tokens import Tokenizer

    encoder = TextEncoder(TextEncoderConfig(), torch.device("cpu"), torch.float32)
    encoder.encode([Tokenizer().encode("the chair").ids])
    return f"loads offline from {constants.HF_HUB_CACHE}"


def _parser() -> str:
    _require("en_core_web_sm", "`prepare` and the authors' converted checkpoint need it.")
    from mcln_sparse.text import parse_roles

    parse_roles(["the chair by the door"])
    return metadata.version("en_core_web_sm")


def _store(path: Path | None) -> str:
    if path is None and not STORE.exists():
        raise MissingError(f"There is none at {STORE}. Name one with --data, or run `mcln prepare`.")
    from mcln_sparse.data.store import Store

    store = Store(path or STORE)
    if problems := store.problems():
        raise UserError("\n".join(problems))
    return f"{store.path} is sound, and holds {', '.join(store.datasets) or 'no sentences'}"

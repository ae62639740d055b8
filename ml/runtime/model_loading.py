"""Model loading: download, device and precision selection, and version fingerprints."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import constants as hub_constants
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from ml.arrays import ImageArray
from ml.errors import SetupError
from ml.settings import ModelSettings

logger = logging.getLogger(__name__)

# Silence the load reports, which list unused tensors of valid checkpoints and look like errors.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

# Mirrors tell their users to set this to decades, which overflows the timer of the hub's HTTP client.
hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, 86_400)

# The shipped heads were trained and measured on exactly these weights.
PINNED_REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}
WEIGHTS_FILE = "model.safetensors"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class DeviceConfig:
    """The device and numeric precision with which models run."""

    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # applies to the large models, for inference on a CPU

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> DeviceConfig:
        """Return the configuration that `settings` select. Raises SetupError if CUDA is required but unavailable."""
        if settings.device == "cuda" and not torch.cuda.is_available():
            raise SetupError("WATERLINE_DEVICE=cuda, but PyTorch finds no CUDA device.")
        on_gpu = settings.device != "cpu" and torch.cuda.is_available()
        if settings.precision == "float16" and not on_gpu:
            return cls(torch.device("cpu"), torch.float32)
        dtype = _select_fastest_dtype(on_gpu) if settings.precision == "auto" else getattr(torch, settings.precision)
        return cls(torch.device("cuda" if on_gpu else "cpu"), dtype)

    @classmethod
    def for_large_models(cls, settings: ModelSettings) -> DeviceConfig:
        """Return the inference configuration of the large models: as `from_settings`, but "auto" is int8 on a CPU."""
        default = cls.from_settings(settings)
        return (
            cls(default.device, torch.float32, int8=True)
            if settings.precision == "auto" and not default.is_gpu
            else default
        )

    def format_version(self, version: str) -> str:
        """Return `version`, with a suffix if the model runs in int8."""
        return f"{version} in int8" if self.int8 else version

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.is_gpu else "CPU"
        return f"{name} in {'int8' if self.int8 else str(self.dtype).removeprefix('torch.')}"

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def preprocess_batch(self, images: list[ImageArray]) -> torch.Tensor:
        """Stack equally sized `images` as (N, 3, H, W) with ImageNet normalization, as DETR, SAM and DINOv2 expect."""
        values = torch.from_numpy(np.stack(images)).to(self.device) / 255
        values = (values - values.new_tensor(IMAGENET_MEAN)) / values.new_tensor(IMAGENET_STD)
        return values.permute(0, 3, 1, 2).to(self.dtype)

    def autocast(self) -> torch.autocast:
        """Return an autocast context for this precision. It is disabled for float32."""
        is_half_precision = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if is_half_precision else None, enabled=is_half_precision)


def _select_fastest_dtype(on_gpu: bool) -> torch.dtype:
    """Return the fastest floating-point type that the GPU or CPU supports natively."""
    if on_gpu:
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else torch.float32


def fetch_model(name: str) -> Path:
    """Return the directory of the model `name`, a local path or a hub ID. It is downloaded only if not cached."""
    if Path(name).is_dir():
        return Path(name)
    required_files = ["config.json", WEIGHTS_FILE]
    for local_only in (True, False):
        try:
            revision = PINNED_REVISIONS.get(name)
            directory = snapshot_download(
                name, revision=revision, allow_patterns=required_files, local_files_only=local_only
            )
        except (OSError, HFValidationError) as error:
            cause = str(error).splitlines()[0]
        else:
            if all(Path(directory, file).exists() for file in required_files):
                return Path(directory)
            cause = f"it has no {WEIGHTS_FILE}"
        if local_only:
            logger.info("Downloading %s", name)
    raise SetupError(f"The model {name} is not a folder, and the model hub did not supply it: {cause}")


def compute_fingerprint(path: Path) -> str:
    """Return the first 12 hex digits of the SHA-256 of the weights file, or of the one in a model directory."""
    try:
        with (path / WEIGHTS_FILE if path.is_dir() else path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    except OSError as error:
        raise SetupError(f"The weights {error.filename} can't be read: {error.strerror}.") from error


def build_model_version(name: str, weights: Path) -> str:
    """Return "name@fingerprint" for the model whose weights are at `weights`."""
    # Omit a local model's full path, as results are shown to other users.
    label = Path(name).name if Path(name).exists() else name
    return f"{label}@{compute_fingerprint(weights)}"


def parse_fingerprint(version: str) -> str:
    """Return the part of a "name@fingerprint" `version` after the "@"."""
    return version.rpartition("@")[2]

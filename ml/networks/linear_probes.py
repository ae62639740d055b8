"""Linear probes on pretrained DINOv2 features, which classify vehicles and water."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ml.arrays import FloatArray
from ml.errors import SetupError


@dataclass(frozen=True)
class LinearProbes:
    """The weights of two logistic regressions, each with the bias last. The field names are stored tensor names."""

    vehicle: FloatArray
    water: FloatArray

    @classmethod
    def load(cls, path: Path, backbone_fingerprint: str) -> LinearProbes:
        """Read the probes at `path`. Raises SetupError if they are unreadable or were fitted on another backbone."""
        try:
            with safe_open(path, "numpy") as file:
                probes = cls(file.get_tensor("vehicle"), file.get_tensor("water"))
                stored_fingerprint = (file.metadata() or {}).get("backbone")
        except (OSError, SafetensorError) as error:
            raise SetupError(f"The probes {path} can't be read: {error}") from error
        if stored_fingerprint != backbone_fingerprint:
            raise SetupError(f"The probes {path} were fitted on another backbone. Run `train flood-probes`.")
        return probes

    def save(self, path: Path, backbone_fingerprint: str) -> None:
        """Write the probes to `path` as safetensors, recording `backbone_fingerprint`."""
        save_file(asdict(self), path, metadata={"backbone": backbone_fingerprint})


def compute_logits(features: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the linear model's logits for (..., D) `features`. `weights` has D + 1 entries, with the bias last."""
    return np.asarray(features @ weights[:-1] + weights[-1])

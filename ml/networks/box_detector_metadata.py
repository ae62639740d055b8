"""The box detector's result and metadata types. They do not import torch, so the web process can use them."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open

from ml.errors import BadInputError
from ml.geometry import Box

MAX_CLASSES = 80
CONFIDENCE_THRESHOLD = 0.5


@dataclass(frozen=True)
class BoxDetection:
    """A detected object: its class name, box in pixels and probability."""

    name: str
    box: Box
    probability: float


class BoxDetectorMetadata(BaseModel, frozen=True):
    """The class names and minimum object size that are stored in a detector's weights file."""

    names: list[str] = Field(min_length=1, max_length=MAX_CLASSES)
    smallest: float = Field(gt=0)  # smallest training object, as a fraction of the image's longer side

    def to_safetensors_metadata(self) -> dict[str, str]:
        """Return this metadata as the string mapping that safetensors stores."""
        return {"spotter": self.model_dump_json()}

    @classmethod
    def from_weights_file(cls, weights: Path) -> BoxDetectorMetadata:
        """Read the metadata from the file `weights`. Raises BadInputError if it is not a box detector."""
        try:
            with safe_open(weights, "numpy") as file:
                return cls.model_validate_json((file.metadata() or {}).get("spotter", ""))
        except (OSError, SafetensorError, ValidationError) as error:
            raise BadInputError("The detector is not a file that `train plane-objects` wrote.") from error

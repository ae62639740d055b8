"""Model and device settings, read from WATERLINE_* environment variables."""

import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ml.errors import SetupError

BUNDLED_WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"


class ModelSettings(BaseModel, frozen=True):
    """The model configuration. Each field maps to WATERLINE_<FIELD>; `outliner` selects the segmentation model."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "float16"] = "auto"
    detector: Literal["auto", "maskrcnn", "detr"] = "auto"
    outliner: Literal["auto", "sam", "sam2"] = "auto"
    # Each is a hub model ID or a local directory; SAM may also be one of Meta's .pth files.
    detr_model: str = "facebook/detr-resnet-50"
    sam_model: str = "facebook/sam-vit-base"
    sam2_model: str = "facebook/sam2.1-hiera-tiny"
    backbone_model: str = "facebook/dinov2-small"
    maskrcnn_weights: Path | None = None
    router: Path = BUNDLED_WEIGHTS_DIRECTORY / "router.safetensors"
    flood_embedder: Path = BUNDLED_WEIGHTS_DIRECTORY / "flood_embedder.safetensors"
    flood_index: Path = BUNDLED_WEIGHTS_DIRECTORY / "flood_index.safetensors"
    flood_probes: Path = BUNDLED_WEIGHTS_DIRECTORY / "flood_probes.safetensors"
    gauge_finder: Path = BUNDLED_WEIGHTS_DIRECTORY / "gauge_finder.safetensors"
    gauge_reader: Path = BUNDLED_WEIGHTS_DIRECTORY / "gauge_reader.safetensors"
    meter_finder: Path = BUNDLED_WEIGHTS_DIRECTORY / "meter_finder.safetensors"
    meter_counter: Path = BUNDLED_WEIGHTS_DIRECTORY / "meter_counter.safetensors"
    meter_clock: Path = BUNDLED_WEIGHTS_DIRECTORY / "meter_clock.safetensors"
    meter_pointer: Path = BUNDLED_WEIGHTS_DIRECTORY / "meter_pointer.safetensors"
    tank_level: Path = BUNDLED_WEIGHTS_DIRECTORY / "tank_level.safetensors"
    tank_fish: Path = BUNDLED_WEIGHTS_DIRECTORY / "tank_fish.safetensors"

    def resolve_auto(self, on_gpu: bool) -> ModelSettings:
        """Return a copy in which an "auto" detector or segmenter is replaced by the default for a GPU or a CPU."""
        defaults = {"detector": "maskrcnn", "outliner": "sam"} if on_gpu else {"detector": "detr", "outliner": "sam2"}
        return self.model_copy(
            update={role: model for role, model in defaults.items() if getattr(self, role) == "auto"}
        )

    @classmethod
    def from_environment(cls) -> ModelSettings:
        """Return the settings in the environment. Raises SetupError, naming the variable, if one is invalid."""
        values = {name: value for name in cls.model_fields if (value := os.getenv(get_variable_name(name)))}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            name = get_variable_name(str(first_error["loc"][0]))
            raise SetupError(f"{name}={first_error['input']}: {first_error['msg']}.") from error


def get_variable_name(field: str) -> str:
    """Return the name of the environment variable that sets the ModelSettings field `field`."""
    return f"WATERLINE_{field.upper()}"

"""Inpaint a scene's water with Stable Diffusion. Only water pixels change, so the depth label stays exact."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from ml.errors import SetupError
from ml.runtime.model_loading import DeviceConfig
from ml.training.flood.synthesize import SceneImage

PROMPT = "photo of a flooded street {light}, {water} flood water, ripples, reflections"
NEGATIVE_PROMPT = "wheels, tyres, road, boat, people, drawing, render"
WATER_DESCRIPTIONS = ("muddy brown", "murky green", "grey", "dark still", "fast flowing")
INFERENCE_STEP_COUNT = 30
# Below 1, some of the rendered water survives. Otherwise the model paints the rest of the car there.
DENOISING_STRENGTH = 0.85


class WaterInpainter:
    """A seeded diffusers inpainting pipeline."""

    def __init__(self, model: str, device_config: DeviceConfig, seed: int) -> None:
        try:
            from diffusers import AutoPipelineForInpainting
        except ImportError as error:
            raise SetupError("Inpainting needs the extra `inpaint`: pip install '.[inpaint]'") from error
        try:
            self._pipeline = AutoPipelineForInpainting.from_pretrained(model, dtype=device_config.dtype).to(
                device_config.device
            )
        except (OSError, ValueError) as error:
            raise SetupError(f"The inpainting model {model} can't be loaded: {str(error).splitlines()[0]}") from error
        self._pipeline.set_progress_bar_config(disable=True)
        self._rng, self._generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)

    def inpaint_water(self, scene: SceneImage) -> SceneImage:
        """Return `scene` with its water pixels regenerated, or unchanged if it has no water."""
        if not scene.water_mask.any():
            return scene
        height, width = scene.water_mask.shape
        output = self._pipeline(
            prompt=PROMPT.format(
                light="at night" if scene.night else "by day", water=self._rng.choice(WATER_DESCRIPTIONS)
            ),
            negative_prompt=NEGATIVE_PROMPT,
            image=Image.fromarray(scene.image),
            mask_image=Image.fromarray(scene.water_mask).convert("L"),
            height=height,
            width=width,
            strength=DENOISING_STRENGTH,
            num_inference_steps=INFERENCE_STEP_COUNT,
            generator=self._generator,
        )
        if any(getattr(output, "nsfw_content_detected", None) or []):
            return scene  # the model's safety checker replaced its output with a black image
        return replace(scene, image=np.where(scene.water_mask[..., None], np.asarray(output.images[0]), scene.image))

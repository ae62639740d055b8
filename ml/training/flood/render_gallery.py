"""Write the gallery's images, CSV table and index."""

import csv
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from ml.arrays import FloatArray
from ml.flood.crop import crop_vehicle
from ml.flood.embed import Embedder
from ml.flood.gallery import WATER_LEVEL_COUNT, compute_waterline_table, render_gallery_entry, require_renderer
from ml.flood.index import GalleryIndex
from ml.flood.schema import Render
from ml.networks.dinov2 import Backbone
from ml.runtime.model_loading import DeviceConfig
from ml.settings import ModelSettings
from ml.training.parallel import map_in_processes

INDEX_FILE = "flood_index.safetensors"


def write_gallery(
    renders: Sequence[Render], output_directory: Path, settings: ModelSettings, processes: int | None = None
) -> Path:
    """Render and embed `renders` into `output_directory`, and return the path of the index file."""
    require_renderer()
    _, embedder = _load_models(settings)
    (output_directory / "images").mkdir(parents=True, exist_ok=True)
    batches = [renders[start : start + WATER_LEVEL_COUNT] for start in range(0, len(renders), WATER_LEVEL_COUNT)]
    batch_results = map_in_processes(
        partial(_render_and_embed, output_directory, settings), batches, "Rendering the gallery", processes
    )
    embeddings, tables = (np.concatenate(parts) for parts in zip(*batch_results, strict=True))
    with (output_directory / "gallery.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["file", *Render.model_fields])
        writer.writeheader()
        writer.writerows({"file": get_image_name(render), **render.model_dump()} for render in renders)
    GalleryIndex.from_renders(renders, embeddings, tables, embedder.fingerprint).save(output_directory / INDEX_FILE)
    return output_directory / INDEX_FILE


def get_image_name(render: Render) -> str:
    """Return the path of the render's image, relative to the output directory."""
    return f"images/{render.id:04}.png"


@cache
def _load_models(settings: ModelSettings) -> tuple[Backbone, Embedder]:
    backbone = Backbone(settings.backbone_model, DeviceConfig.from_settings(settings))
    return backbone, Embedder(backbone, settings.flood_embedder)


def _render_and_embed(
    output_directory: Path, settings: ModelSettings, renders: Sequence[Render]
) -> tuple[FloatArray, FloatArray]:
    """Save the images of `renders`, and return their stacked embeddings and waterline tables."""
    backbone, embedder = _load_models(settings)
    views = [render_gallery_entry(render) for render in renders]
    for render, view in zip(renders, views, strict=True):
        Image.fromarray(view.image).save(output_directory / get_image_name(render), compress_level=1)
    crops = [crop_vehicle(view.image, view.object_ids == 0) for view in views]
    outputs = embedder.embed_crops(crops, backbone.compute_trunk_tokens([crop.image for crop in crops]))
    return np.stack([output.embedding for output in outputs]), np.stack(
        [compute_waterline_table(render) for render in renders]
    )

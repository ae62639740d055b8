"""The gallery's embeddings and render parameters, with nearest-neighbor search."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ml.arrays import FloatArray
from ml.errors import SetupError
from ml.flood.schema import Match, Render
from ml.flood.vehicles.body_types import BODY_TYPES


@dataclass(frozen=True)
class GalleryIndex:
    """Arrays that describe the gallery. The row index is the render's `id`."""

    embeddings: FloatArray
    renders: FloatArray  # one row per render: body type, car seed, azimuth, elevation, depth in cm
    waterline_tables: FloatArray
    embedder: str  # fingerprint of the embedder that computed the embeddings

    @classmethod
    def from_renders(
        cls, renders: Sequence[Render], embeddings: FloatArray, tables: FloatArray, embedder: str
    ) -> GalleryIndex:
        """Return the index of `renders`, given their embeddings, waterline tables and the embedder's fingerprint."""
        rows = [
            (BODY_TYPES.index(render.body), render.car_seed, render.azimuth_deg, render.elevation_deg, render.depth_cm)
            for render in renders
        ]
        return cls(embeddings, np.array(rows, np.float32), tables, embedder)

    @classmethod
    def load(cls, path: Path, embedder: str) -> GalleryIndex:
        """Read the index at `path`. Raise SetupError if it is unreadable or its fingerprint is not `embedder`."""
        try:
            with safe_open(path, "numpy") as file:
                arrays = [file.get_tensor(name) for name in ("embeddings", "renders", "waterline_tables")]
                stored_fingerprint = (file.metadata() or {}).get("embedder")
        except (OSError, SafetensorError) as error:
            raise SetupError(f"The gallery index {path} can't be read: {error}") from error
        if stored_fingerprint != embedder:
            raise SetupError(
                f"The gallery index {path} was made with another embedder ({stored_fingerprint}, not {embedder}), "
                "so its matches would be meaningless. "
                "Run `render_gallery` and set WATERLINE_FLOOD_INDEX to the index that it writes."
            )
        embeddings, renders, tables = (array.astype(np.float32) for array in arrays)
        return cls(embeddings, renders, tables, embedder)

    def save(self, path: Path) -> None:
        """Write the index to the safetensors file `path`."""
        arrays = {
            "embeddings": self.embeddings.astype(np.float16),
            "renders": self.renders,
            "waterline_tables": self.waterline_tables.astype(np.float16),
        }
        save_file(arrays, path, metadata={"embedder": self.embedder})

    def find_nearest(self, embedding: FloatArray, count: int, *, dry_only: bool = False) -> list[Match]:
        """Return the `count` renders nearest to `embedding`, nearest first. `dry_only` excludes flooded renders."""
        distances = np.linalg.norm(self.embeddings - embedding, axis=1)
        if dry_only:
            distances[self.renders[:, -1] > 0] = np.inf
        rows = np.argsort(distances, kind="stable")[:count].tolist()
        return [Match(render=self.get_render(row), distance=round(float(distances[row]), 3)) for row in rows]

    def get_render(self, row: int) -> Render:
        """Return the parameters of the render in `row`."""
        body, seed, azimuth, elevation, depth = self.renders[row].tolist()
        return Render(
            id=row,
            body=BODY_TYPES[int(body)],
            car_seed=int(seed),
            azimuth_deg=azimuth,
            elevation_deg=elevation,
            depth_cm=round(depth, 1),
        )

"""Load a directory of hand-modeled vehicle meshes: in meters, +Z up, +X forward, tires at z = 0."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from ml.arrays import FloatArray, ImageArray
from ml.errors import BadInputError
from ml.flood.render.mesh import Material, Mesh, Patch, make_solid_texture
from ml.flood.vehicles.body_types import BODY_TYPES, BodyType, infer_body_type
from ml.flood.vehicles.generator import Car
from ml.parsing.csv_table import read_table

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply", ".stl")
TEXTURE_SIZE_PX = 512
BODY_TYPE_SYNONYMS: dict[str, BodyType] = {"coupe": "sedan", "sports": "sedan", "truck": "lorry"}


@dataclass(frozen=True)
class MeshAsset:
    """A vehicle model loaded from a mesh file."""

    name: str
    body: BodyType
    patches: list[Patch]

    def to_car(self, scale_factors: FloatArray | None = None) -> Car:
        """Return the asset as a Car, optionally scaled along X, Y and Z."""
        mesh = Mesh(
            self.patches if scale_factors is None else [patch.scale_vertices(scale_factors) for patch in self.patches]
        )
        return Car(mesh, self.body, float(mesh.max_corner[2]))


def list_mesh_files(directory: Path) -> list[Path]:
    """Return the sorted mesh files in `directory`. Raise BadInputError if there are none."""
    files = sorted(path for path in directory.glob("*") if path.suffix.lower() in MESH_SUFFIXES)
    if not files:
        raise BadInputError(f"{directory} holds no mesh ({', '.join(MESH_SUFFIXES)}).")
    return files


def load_mesh_assets(directory: Path) -> list[MeshAsset]:
    """Return the meshes in `directory`, with the body types from its credits.csv if there is one."""
    files, declared_types = list_mesh_files(directory), {}
    if (table := directory / "credits.csv").exists():
        declared_types = {row.get("file"): row.get("body", "").lower() for _, row in read_table(table, ("file",))}
    return [_load_mesh_asset(path, declared_types.get(path.name, "")) for path in files]


def _load_mesh_asset(path: Path, declared_type: str) -> MeshAsset:
    """Return the mesh at `path`, centered on the origin. An unrecognized `declared_type` is inferred from size."""
    try:
        parts = [part for part in trimesh.load_scene(path).dump() if isinstance(part, trimesh.Trimesh)]
        min_corner = np.min([part.bounds[0] for part in parts], axis=0)
        max_corner = np.max([part.bounds[1] for part in parts], axis=0)
    except (ValueError, KeyError, IndexError) as error:
        raise BadInputError(f"{path.name} can't be read as a mesh: {error}") from error
    length, width, height = max_corner - min_corner
    if not (0.9 < height < 4.6 and 1.1 < width < 3.3 and width < length < 19):
        raise BadInputError(
            f"{path.name} measures {length:.2f} x {width:.2f} x {height:.2f} along X, Y and Z. "
            "A vehicle must be in metres, with +X forward and +Z up."
        )
    textures: dict[int, ImageArray] = {}
    offset = [-(min_corner[0] + max_corner[0]) / 2, -(min_corner[1] + max_corner[1]) / 2, -min_corner[2]]
    patches = [_convert_to_patch(part, textures).translate_vertices(offset) for part in parts]
    _mark_paint_texels(patches)
    types_by_name = BODY_TYPE_SYNONYMS | {str(kind): kind for kind in BODY_TYPES}
    return MeshAsset(path.stem, types_by_name.get(declared_type) or infer_body_type(length, height), patches)


def _convert_to_patch(part: trimesh.Trimesh, textures: dict[int, ImageArray]) -> Patch:
    """Return `part` as a Patch. `textures` caches texture arrays by content, so that parts share them."""
    material = getattr(part.visual, "material", None)
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    uv = getattr(part.visual, "uv", None)
    if material is not None and "glass" in str(material.name).lower():
        texture = make_solid_texture((20, 24, 26), Material.GLASS)
    elif image is None or uv is None:
        texture = make_solid_texture(material.main_color[:3] if material else (128, 128, 128))
    else:
        resized_rgb = np.array(image.convert("RGB").resize((TEXTURE_SIZE_PX,) * 2, Image.Resampling.BOX))
        material_channel = np.full(resized_rgb.shape[:2], Material.MATTE, np.uint8)
        texture = textures.setdefault(hash(resized_rgb.tobytes()), np.dstack([resized_rgb, material_channel]))
    flipped_uv = np.zeros((len(part.vertices), 2)) if uv is None else uv * (1, -1) + (0, 1)
    return Patch(np.array(part.triangles), part.vertex_normals[part.faces], flipped_uv[part.faces], texture)


def _mark_paint_texels(patches: list[Patch]) -> None:
    """Mark texels of the upper body's dominant color as Material.PAINT, in place, so the mesh can be recolored."""
    mesh = Mesh(patches)
    centroid_weights = np.full(len(mesh.corners), 1 / 3)
    _, texels = mesh.sample_surface(np.arange(len(centroid_weights)), centroid_weights, centroid_weights)
    is_upper_body = (mesh.corners[:, :, 2].mean(axis=1) > 0.35 * mesh.max_corner[2]) & (texels[:, 3] != Material.GLASS)
    colors = texels[is_upper_body, :3].astype(float)
    bins = (colors // 32 @ (64, 8, 1)).astype(int)
    areas = trimesh.triangles.area(mesh.corners[is_upper_body]) * (colors.max(axis=1) > 45)
    paint = colors[bins == np.bincount(bins, areas).argmax()].mean(axis=0) + 1
    # Shadows are baked into textures. A dark shade of a color is still paint; a dark shade of white is a tire.
    min_brightness = 0.15 if np.ptp(paint) > 25 else 0.45
    for texture in {id(patch.texture): patch.texture for patch in patches}.values():
        rgb = texture[..., :3].astype(float)
        brightness = rgb @ paint / (paint @ paint)
        matches_paint = np.linalg.norm(
            rgb - brightness[..., None] * paint, axis=2
        ) < 6 + 0.16 * brightness * np.linalg.norm(paint)
        is_paint = (
            matches_paint & (brightness > min_brightness) & (brightness < 1.7) & (texture[..., 3] == Material.MATTE)
        )
        texture[is_paint, :3] = (255 * brightness[is_paint, None]).clip(0, 255)
        texture[is_paint, 3] = Material.PAINT

"""Reads a detection dataset: a directory of photos with YOLO text or Pascal VOC XML annotations."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import yaml

from ml.errors import BadInputError
from ml.geometry import Box
from ml.media.image_header import ImageHeader, read_image_header

_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".heic", ".heif", ".webp", ".bmp", ".tif", ".tiff", ".avif"}
_LABEL_DIRECTORIES = {"images": "labels", "JPEGImages": "Annotations"}


@dataclass(frozen=True)
class AnnotatedPhoto:
    path: Path
    objects: list[tuple[str, Box]]  # class names and boxes, as fractions of the upright photo's size
    size: tuple[int, int]


def read_detection_dataset(directory: Path) -> list[AnnotatedPhoto]:
    """Return the annotated photos under `directory`. Raises BadInputError for an invalid label file or no boxes.

    A photo with no label file is skipped; one with an empty label file is a negative example.
    """
    names, photos = _read_class_names(directory), []
    for path in sorted(directory.rglob("*")):
        if path.suffix.lower() not in _IMAGE_SUFFIXES or path.name.startswith("."):
            continue
        mirrored_path = directory.joinpath(
            *(_LABEL_DIRECTORIES.get(part, part) for part in path.relative_to(directory).parts)
        )
        candidates = (
            base_path.with_suffix(suffix) for suffix in (".txt", ".xml") for base_path in (path, mirrored_path)
        )
        if label_path := next(filter(Path.is_file, candidates), None):
            header = _read_image_header(path)
            objects = _parse_voc(label_path, header) if label_path.suffix == ".xml" else _parse_yolo(label_path, names)
            photos.append(AnnotatedPhoto(path, objects, (header.width, header.height)))
    if not any(photo.objects for photo in photos):
        raise BadInputError(f"{directory} holds no photo with boxes in a .txt or .xml file of the same name.")
    return photos


def _read_image_header(path: Path) -> ImageHeader:
    """Return the header of the image at `path`. A BadInputError names the path."""
    try:
        with path.open("rb") as file:
            return read_image_header(file)
    except BadInputError as error:
        raise BadInputError(f"{path}: {error}") from error


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text.") from error


def _read_class_names(directory: Path) -> dict[int, str]:
    """Return the class names by ID from classes.txt or data.yaml, or {} if there is neither."""
    if listing := next(iter(sorted(directory.rglob("classes.txt"))), None):
        return dict(enumerate(line.strip() for line in _read_text(listing).splitlines() if line.strip()))
    if not (listing := directory / "data.yaml").is_file():
        return {}
    try:
        names = yaml.safe_load(_read_text(listing))["names"]
        return {
            int(class_id): str(name)
            for class_id, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"{listing} needs `names`, a list of the classes.") from error


def _parse_yolo(path: Path, names: dict[int, str]) -> list[tuple[str, Box]]:
    """Return the (class name, box) pairs in a YOLO label file, with boxes as fractions of the image size."""
    objects = []
    for line_number, line in enumerate(_read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            class_id, x, y, width, height = (float(word.replace(",", ".")) for word in line.split())
        except ValueError:
            raise BadInputError(
                f"{path}, line {line_number}: give a class, a middle's x and y, a width and a height."
            ) from None
        if class_id not in names:
            raise BadInputError(
                f"{path}, line {line_number}: class {class_id:g} is not named in classes.txt or data.yaml."
            )
        box = Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        objects.append((names[int(class_id)], _validate_box(box, f"{path}, line {line_number}")))
    return objects


def _parse_voc(path: Path, header: ImageHeader) -> list[tuple[str, Box]]:
    """Return the (class name, box) pairs in a Pascal VOC file, with boxes as fractions of the image size."""
    try:
        root = ElementTree.parse(path).getroot()
        stated_size = [float(root.findtext(f"size/{side}") or 0) for side in ("width", "height")]
        objects = [
            (
                (element.findtext("name") or "").strip(),
                Box(*(float(element.findtext(f"bndbox/{edge}") or "") for edge in ("xmin", "ymin", "xmax", "ymax"))),
            )
            for element in root.iterfind("object")
        ]
    except (ElementTree.ParseError, ValueError) as error:
        raise BadInputError(f"{path} is not a Pascal VOC file: {error}.") from error
    if all(stated_size) and stated_size != [header.width, header.height]:
        raise BadInputError(
            f"{path} is for a photo of {stated_size[0]:g} x {stated_size[1]:g}, "
            f"and upright this one is {header.width} x {header.height}."
        )
    return [
        (name, _validate_box(box.scale_by(1 / header.width, 1 / header.height), str(path))) for name, box in objects
    ]


def _validate_box(box: Box, location: str) -> Box:
    if not (box.area > 0 and box.compute_fraction_inside(Box(0, 0, 1, 1)) > 0.4):
        raise BadInputError(f"{location}: a box is empty or outside the photo. YOLO's numbers are shares, from 0 to 1.")
    return box

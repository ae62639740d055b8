import numpy as np
import pytest
from django.core.management import call_command
from scipy.spatial.distance import cdist

from ml.errors import BadInputError
from ml.geometry import Box
from ml.media.image import encode_jpeg
from ml.optics.lens import Lens
from ml.optics.plane_map import build_rectangle
from ml.training.plane.detection_dataset import read_detection_dataset
from ml.training.plane.scene import SyntheticCamera
from ml.training.random_sampler import RandomSampler
from ml.training.vector_canvas import VectorCanvas
from tests.factories.common import encode_image
from tests.harness.plane_measurement import build_photo, measure_plane

VOC = """<annotation><size><width>{}</width><height>48</height></size><object><name>cart</name>
<bndbox><xmin>16</xmin><ymin>12</ymin><xmax>48</xmax><ymax>24</ymax></bndbox></object></annotation>"""
YOLO = "1 0.5 0.375 0.5 0.25\n"
POSITIONS = np.array([(15, 12), (42, 26)])


def write_dataset(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encode_image() if content is None else content.encode())
    return tmp_path


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": None, "a.txt": YOLO, "classes.txt": "robot\ncart\n", "unlabelled.jpg": None},
        {"a.JPG": None, "a.txt": "\ufeff1\t0,5 0,375 0,5 0,25\r\n\r\n", "classes.txt": "\ufeffrobot\r\ncart"},
        {"train/images/a.jpg": None, "train/labels/a.txt": YOLO, "data.yaml": "names: [robot, cart]"},
        {"images/val/a.jpg": None, "labels/val/a.txt": YOLO, "data.yaml": "names:\n  0: robot\n  1: cart"},
        {"a.jpg": None, "a.xml": VOC.format(64)},
    ],
)
def test_yolo_and_voc_dataset_layouts_are_read(tmp_path, files):
    (photo,) = read_detection_dataset(write_dataset(tmp_path, files))
    assert photo.objects == [("cart", Box(0.25, 0.25, 0.75, 0.5))]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": YOLO}, "class 1 is not named"),
        ({"a.txt": "0 32 18 32 12", "classes.txt": "cart"}, "shares, from 0 to 1"),
        ({"a.txt": "0 0.5 0.5", "classes.txt": "cart"}, "line 1: give a class"),
        ({"a.xml": VOC.format(640)}, "is for a photo of 640 x 48"),
        ({"a.xml": "<annotation>"}, "not a Pascal VOC file"),
        ({}, "holds no photo with boxes"),
    ],
)
def test_an_invalid_annotation_raises_a_specific_error(tmp_path, files, message):
    with pytest.raises(BadInputError, match=message):
        read_detection_dataset(write_dataset(tmp_path, files | {"a.jpg": None}))


def render_annotated_scene(seed):
    """Return an image of four corner marks and two bricks, and its YOLO annotations."""
    camera = SyntheticCamera.sample_facing(Lens.create_default(480, 360), np.array([60, 40]), 0.9, RandomSampler(seed))
    canvas, lines = VectorCanvas(np.full((360, 480, 3), 190, np.uint8)), []
    objects = [(0, position, (20, 20, 20)) for position in build_rectangle(60, 40)] + [
        (1, position, (220, 40, 30)) for position in POSITIONS
    ]
    for class_id, position, color in objects:
        outline = camera.project_points(build_rectangle(4, 4) - 2 + position)
        canvas.fill_polygon(outline, np.array(color, float))
        box = Box.from_points(outline / (480, 360))
        lines.append("{} {} {} {} {}".format(class_id, *box.center, box.width, box.height))
    return canvas.image, "\n".join(lines)


@pytest.mark.models
def test_a_trained_detector_locates_the_marks_and_classifies_the_objects(tmp_path, capsys):
    for seed in range(10):
        image, labels = render_annotated_scene(seed)
        (tmp_path / f"{seed}.jpg").write_bytes(encode_jpeg(image))
        (tmp_path / f"{seed}.txt").write_text(labels)
    (tmp_path / "classes.txt").write_text("corner\nbrick\n")
    call_command("train", "plane-objects", tmp_path, "--steps=160", f"--out={tmp_path / 'own.safetensors'}")
    assert "found 6 of 6 boxes, and 0 wrong" in capsys.readouterr().out
    result = measure_plane(
        build_photo(render_annotated_scene(20)[0]), width_cm=60, height_cm=40, detector=tmp_path / "own.safetensors"
    )
    assert (result.details["marks"], [item["name"] for item in result.details["objects"]]) == (
        "detector",
        ["brick"] * 2,
    )
    errors_by_orientation = (
        cdist(positions, result.details["points"]).min(axis=1).max() for positions in (POSITIONS, (60, 40) - POSITIONS)
    )
    assert min(errors_by_orientation) < 0.8

"""Tests of boxes, masks and polygons."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ml.geometry import Box, mask_to_polygons, polygons_to_mask, remove_small_components

boxes = st.builds(
    lambda x, y, width, height: Box(x, y, x + width, y + height), *[st.integers(0, 50)] * 2, *[st.integers(3, 40)] * 2
)


def create_mask(*regions):
    mask = np.zeros((100, 100), bool)
    for box in regions:
        mask[box.to_slices()] = True
    return mask


@given(boxes, boxes)
def test_iou_and_fraction_inside_match_pixel_counts(box, other):
    assert box.compute_iou(other) == pytest.approx(
        (create_mask(box) & create_mask(other)).sum() / create_mask(box, other).sum()
    )
    assert box.compute_fraction_inside(other) == pytest.approx(
        (create_mask(box) & create_mask(other)).sum() / create_mask(box).sum()
    )


@given(boxes, boxes)
def test_mask_bounding_box_encloses_all_components(box, other):
    assert Box.from_mask(create_mask(box, other)) == Box.from_boxes([box, other])


@given(boxes, st.floats(0.2, 5))
def test_expanding_a_box_preserves_its_center(box, factor):
    assert box.expand_by(factor).center == pytest.approx(box.center)
    assert box.expand_by(factor).area == pytest.approx(box.area * factor**2)


@given(boxes)
def test_mask_round_trips_through_polygons(box):
    assert (polygons_to_mask(mask_to_polygons(create_mask(box)), 100, 100) == create_mask(box)).all()


def test_small_components_are_removed_and_large_ones_retained():
    halves = Box(5, 20, 40, 50), Box(45, 20, 70, 50)
    assert (remove_small_components(create_mask(*halves, Box(90, 90, 93, 93))) == create_mask(*halves)).all()

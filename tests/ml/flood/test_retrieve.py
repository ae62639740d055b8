"""Tests of nearest-render retrieval with the shipped index."""

import pytest

from ml.flood.depth import compute_mean_depth_cm
from ml.flood.index import GalleryIndex
from ml.flood.retrieve import retrieve_matches
from ml.flood.schema import Water

WET, DRY = Water(at_foot=0.99, nearby=0.99), Water(at_foot=0.05, nearby=0.1)


def get_render_embedding(index: GalleryIndex, body, depth_cm):
    """Return the embedding of the eye-level render of `body` that is closest to `depth_cm`."""
    renders = map(index.get_render, range(len(index.renders)))
    candidates = [render for render in renders if (render.body, render.elevation_deg) == (body, 9)]
    return index.embeddings[min(candidates, key=lambda render: abs(render.depth_cm - depth_cm)).id]


@pytest.mark.parametrize("body", ["sedan", "suv", "pickup"])
def test_nearest_renders_share_depth_and_body_type(flood_observer, body):
    body_type, matches = retrieve_matches(
        flood_observer.index, get_render_embedding(flood_observer.index, body, 45), WET
    )
    assert (body_type, compute_mean_depth_cm(matches)) == (body, pytest.approx(45, abs=6))


def test_without_water_only_shallow_matches_become_dry(flood_observer):
    def retrieve_depth_cm(depth_cm, water):
        return compute_mean_depth_cm(
            retrieve_matches(
                flood_observer.index, get_render_embedding(flood_observer.index, "sedan", depth_cm), water
            )[1]
        )

    assert retrieve_depth_cm(10, DRY) == 0 < retrieve_depth_cm(10, WET)
    assert retrieve_depth_cm(60, DRY) == retrieve_depth_cm(60, WET)

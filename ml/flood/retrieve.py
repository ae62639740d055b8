"""Retrieve a vehicle's nearest renders, and vote on its body type."""

from collections import Counter

from ml.arrays import FloatArray
from ml.flood.depth import LIKELY_PROBABILITY, MAX_DRY_MATCH_DEPTH_CM, compute_mean_depth_cm
from ml.flood.index import GalleryIndex
from ml.flood.schema import Match, Water
from ml.flood.vehicles.body_types import BodyType

NEIGHBOR_COUNT = 8
BODY_VOTE_COUNT = 32


def retrieve_matches(index: GalleryIndex, embedding: FloatArray, water: Water) -> tuple[BodyType, list[Match]]:
    """Return the majority body type and the renders nearest to `embedding`, nearest first.

    If the matches are shallow and there is no water at the vehicle's base, only dry renders are returned.
    """
    matches = index.find_nearest(embedding, BODY_VOTE_COUNT)
    ((body, _),) = Counter(match.render.body for match in matches).most_common(1)
    if (
        water.at_foot is not None
        and water.at_foot < LIKELY_PROBABILITY
        and compute_mean_depth_cm(matches[:NEIGHBOR_COUNT]) <= MAX_DRY_MATCH_DEPTH_CM
    ):
        matches = index.find_nearest(embedding, NEIGHBOR_COUNT, dry_only=True)
    return body, matches[:NEIGHBOR_COUNT]

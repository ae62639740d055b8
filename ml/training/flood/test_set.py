"""The generated test set. It was fixed before any training on its generator, and must never be made easier."""

from ml.training.flood.scene import StreetRanges

SEED = 20270102
SCENE_COUNT = 200
# Mesh assets that are held out from training.
MESH_NAMES = ("generic_compact", "generic_minivan", "generic_offroad", "generic_sedan", "gz_hatchback")
RANGES = StreetRanges(
    depth_fraction=(0.02, 0.9),
    max_reference_height_m=1.9,
    median_elevation_deg=11,
    elevation_deg=(1.5, 70),
    distance_in_lengths=(1.1, 7),
    roll_deg=2,
    dry=0.06,
    night=0.1,
    rain=0.15,
    moving=0.2,
    neighbors=0.4,
    people=0.2,
    posts=0.1,
)
SIZE_PX = (640, 480)
VEHICLE_FRAME_FRACTION = (0.25, 0.8)

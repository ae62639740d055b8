"""Sample a random street scene: a main vehicle at a known depth, its neighbors, the water and the weather."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ml.arrays import FloatArray
from ml.flood.render.camera import OrbitCamera
from ml.flood.render.environment import sample_daylight_environment
from ml.flood.render.mesh import Mesh
from ml.flood.render.ray_casting import Solid
from ml.flood.render.scene import RenderScene, Surface
from ml.flood.vehicles.generator import Car, sample_paint_color
from ml.training.flood.occluders import build_barrier, build_open_panel, build_person, build_post

WATER_COLORS = [
    (165, 135, 95),
    (140, 120, 90),
    (110, 100, 78),
    (88, 92, 75),
    (120, 120, 115),
    (60, 58, 50),
    (180, 155, 125),
]


@dataclass(frozen=True)
class StreetRanges:
    """The distributions that street scenes are sampled from."""

    depth_fraction: tuple[float, float] = (0.02, 0.9)  # of the vehicle's height
    max_reference_height_m: float = 1.9  # a bus is flooded no deeper than a vehicle of this height
    median_elevation_deg: float = 11  # log-normal
    elevation_deg: tuple[float, float] = (1.5, 70)
    distance_in_lengths: tuple[float, float] = (1.1, 7)
    roll_deg: float = 2
    # Probabilities of each condition.
    dry: float = 0.06
    night: float = 0.1
    rain: float = 0.15
    moving: float = 0.2
    neighbors: float = 0.4
    people: float = 0.2
    posts: float = 0.1
    barrier: float = 0.0
    open_panel: float = 0.0
    tilted: float = 0.0


@dataclass(frozen=True)
class Street:
    """A scene and its camera, with the ground truth of the main vehicle."""

    scene: RenderScene  # its first solid is the main vehicle
    camera: OrbitCamera
    car: Car
    depth_m: float
    azimuth_deg: float
    elevation_deg: float
    tilt_deg: float
    main_solid_count: int  # number of leading solids that belong to the main vehicle
    neighbor_indices: range  # the solids that are other vehicles
    spray: float
    night: bool
    rain: bool


def sample_street(car: Car, other_cars: Sequence[Car], ranges: StreetRanges, rng: np.random.Generator) -> Street:
    """Return a random scene with `car` at the origin. Its neighbors are chosen from `other_cars`."""
    dry = rng.random() < ranges.dry
    depth = 0.0 if dry else rng.uniform(*ranges.depth_fraction) * min(car.height_m, ranges.max_reference_height_m)
    night, rain = rng.random() < ranges.night, rng.random() < ranges.rain
    moving = 0 < depth < 0.55 * car.height_m and rng.random() < ranges.moving / 0.6
    azimuth = rng.uniform(0, 360) if rng.random() < 0.75 else rng.choice([0, 180]) + rng.normal(0, 20)
    elevation = float(np.clip(ranges.median_elevation_deg * rng.lognormal(0, 0.8), *ranges.elevation_deg))
    distance = 2 * car.mesh.max_corner[0] * np.exp(rng.uniform(*np.log(ranges.distance_in_lengths)))
    camera = OrbitCamera.from_orbit(
        (depth + car.height_m) / 2, distance, azimuth, elevation, rng.normal(0, ranges.roll_deg)
    )

    afloat = depth > 0.3 * car.height_m and rng.random() < ranges.tilted
    pitch, roll = (
        (rng.uniform(3, 13) * rng.choice([1, 1, 1, -1]), rng.normal(0, 3)) if afloat else rng.normal(0, 0.7, 2)
    )
    rotation = Rotation.from_euler("yx", np.array([pitch, roll]) * (depth > 0.1), degrees=True).as_matrix()
    pivot = np.array([0, 0, depth])
    main_solid = _sample_vehicle_solid(car, rng, lights_on=night or (moving and rng.random() < 0.5))
    main_solid = replace(
        main_solid, rotation=rotation.astype(np.float32), position=(pivot - rotation @ pivot).astype(np.float32)
    )
    main_solids = (
        [main_solid, replace(main_solid, mesh=build_open_panel(car, rng))]
        if rng.random() < ranges.open_panel
        else [main_solid]
    )
    neighbors = _sample_neighbors(car, other_cars, camera, rng) if rng.random() < ranges.neighbors else []
    environment = sample_daylight_environment(rng, distance + rng.uniform(8, 35))
    if night:
        lamplight = np.array([1, rng.uniform(0.5, 1), rng.uniform(0.15, 1)]) * rng.uniform(0.12, 0.6)
        environment = replace(environment, ambient=lamplight.astype(np.float32))
    solids = [*main_solids, *neighbors, *_sample_occluders(car, depth, azimuth, ranges, rng)]
    return Street(
        RenderScene(
            solids, _sample_road_surface(rng) if dry else _sample_water_surface(depth, rng, moving=moving), environment
        ),
        camera,
        car,
        depth,
        azimuth % 360,
        elevation,
        tilt_deg=float(np.hypot(pitch, roll)),
        main_solid_count=len(main_solids),
        neighbor_indices=range(len(main_solids), len(main_solids) + len(neighbors)),
        spray=rng.uniform(0.2, 1) if moving and rng.random() < 0.7 else 0,
        night=night,
        rain=rain,
    )


def _sample_vehicle_solid(car: Car, rng: np.random.Generator, *, lights_on: bool) -> Solid:
    """Return `car` as a solid with random paint, gloss, glass and dirt."""
    return Solid(
        car.mesh,
        sample_paint_color(rng),
        gloss=rng.uniform(0.4, 1.15),
        glass_transmittance=rng.uniform(0, 0.7),
        lamp_intensity=rng.uniform(0, 4) * lights_on,
        dirt=rng.uniform(0, 0.6) * (rng.random() < 0.25),
    )


def _sample_neighbors(
    car: Car, other_cars: Sequence[Car], camera: OrbitCamera, rng: np.random.Generator
) -> list[Solid]:
    """Return up to four vehicles parked around `car`, mostly farther from `camera` so that it appears largest."""
    grid_offsets = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
    neighbors = []
    for x_offset, y_offset in rng.permutation(grid_offsets)[: rng.integers(1, 5)]:
        other = other_cars[int(rng.integers(len(other_cars)))]
        gap = (car.mesh.max_corner + other.mesh.max_corner)[:2] + rng.uniform((0.5, 0.4), (3, 2))
        position = np.array([*(gap * (x_offset, y_offset) + rng.normal(0, 0.2, 2)), 0], np.float32)
        distance_reduction = np.linalg.norm(camera.position) - np.linalg.norm(camera.position - position)
        if distance_reduction < 0 or (
            distance_reduction < 0.3 * np.linalg.norm(camera.position) and rng.random() < 0.3
        ):
            heading = _make_yaw_matrix(rng.choice([0, 180]) + rng.normal(0, 5))
            neighbors.append(
                replace(_sample_vehicle_solid(other, rng, lights_on=False), rotation=heading, position=position)
            )
    return neighbors


def _sample_occluders(
    car: Car, depth_m: float, azimuth_deg: float, ranges: StreetRanges, rng: np.random.Generator
) -> list[Solid]:
    """Return random people, posts and barriers on the camera's side of `car`."""

    def position_occluder(mesh: Mesh, bearing_std_deg: float, gap_m: float) -> Solid:
        bearing = _make_yaw_matrix(azimuth_deg + rng.normal(0, bearing_std_deg))
        outward = bearing[:, 0]
        distance_m = float(np.min(car.mesh.max_corner[:2] / np.abs(outward[:2]).clip(1e-3))) + gap_m
        return Solid(mesh, np.ones(3, np.float32), bearing, outward * distance_m)

    occluders = []
    if rng.random() < ranges.people:
        occluders += [position_occluder(build_person(rng), 50, rng.uniform(0.1, 1)) for _ in range(rng.integers(1, 4))]
    if rng.random() < ranges.posts:
        occluders += [position_occluder(build_post(rng), 25, rng.uniform(0.3, 1.5)) for _ in range(rng.integers(1, 3))]
    if rng.random() < ranges.barrier:
        top = depth_m + (car.height_m - depth_m) * rng.uniform(0.25, 0.7)
        occluders.append(position_occluder(build_barrier(rng, top, rng.uniform(0.6, 4)), 25, rng.uniform(0.6, 1.2)))
    return occluders


def _sample_water_surface(depth_m: float, rng: np.random.Generator, *, moving: bool) -> Surface:
    """Return a random water surface. A `moving` vehicle adds a bow wave and foam."""
    srgb = np.array(WATER_COLORS[rng.integers(len(WATER_COLORS))]) * rng.uniform(0.75, 1.15) / 255
    rough = moving or rng.random() < 0.12
    return Surface(
        depth_m,
        (srgb**2.2).astype(np.float32),
        gloss=rng.uniform(0.6, 1.8),
        ripple_slope=rng.uniform(0.04, 0.13) if rough else np.exp(rng.uniform(np.log(0.002), np.log(0.07))),
        ripple_m=np.exp(rng.uniform(np.log(0.12), np.log(0.8))),
        wave_m=min(rng.uniform(0.01, 0.04) if rough else rng.uniform(0, 0.012), depth_m / 3),
        bow_wave_m=min(rng.uniform(0, 0.16), depth_m * 0.6) * moving,
        foam=rng.uniform(0.2, 1.1) * rough,
        clarity_m=np.exp(rng.uniform(np.log(0.005), np.log(0.15))),
        mottle=rng.uniform(0.01, 0.12 if rough else 0.05),
    )


def _sample_road_surface(rng: np.random.Generator) -> Surface:
    """Return a random road surface, which may be glossy as if wet."""
    color = rng.uniform(0.05, 0.3) * np.array([1, rng.uniform(0.9, 1), rng.uniform(0.8, 1.03)])
    gloss = rng.uniform(0.2, 0.8) * (rng.random() < 0.45)
    return Surface(0, color.astype(np.float32), gloss, rng.uniform(0.02, 0.1), 0.06, wave_m=0, mottle=0.06)


def _make_yaw_matrix(degrees: float) -> FloatArray:
    return np.asarray(Rotation.from_euler("z", degrees, degrees=True).as_matrix(), np.float32)

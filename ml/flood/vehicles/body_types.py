"""Real dimensions, in meters, of each body type."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

BodyType = Literal["hatchback", "sedan", "estate", "suv", "pickup", "minivan", "van", "bus", "lorry"]


@dataclass(frozen=True)
class Body:
    """The dimensions of one vehicle, in meters."""

    kind: BodyType
    length: float
    width: float
    height: float
    clearance: float  # ground to the bottom of the doors
    wheel: float  # a tyre's diameter
    nose: float  # height of the bonnet's front edge
    belt: float  # height at which the windows begin
    bonnet: float  # front bumper to the base of the windscreen
    windscreen: float  # horizontal run of the windscreen
    deck: float  # rear bumper to the base of the rear window: the boot, or the load bed
    rear_window: float  # horizontal run of the rear window
    front_overhang: float
    rear_overhang: float
    boxiness: float  # 0 is rounded and modern, 1 is square
    wedge: float  # how much the belt line rises towards the rear
    front_lift: float  # how much higher than the doors' bottom edge each bumper's is
    rear_lift: float

    @property
    def axles_x(self) -> tuple[float, float]:
        """The x coordinates of the front and rear axles."""
        return self.length / 2 - self.front_overhang, self.rear_overhang - self.length / 2

    @property
    def arch_radius(self) -> float:
        return self.wheel / 2 + (0.08 if self.kind in ("suv", "pickup", "lorry") else 0.04)

    @property
    def window_top(self) -> float:
        return min(self.height - 0.09, self.belt + {"bus": 1.1, "lorry": 0.7}.get(self.kind, 0.56))


# Smallest and largest of each type on the road. The values are correlated: a tall car has big wheels.
_SIZES: dict[BodyType, list[tuple[float, float]]] = {
    #             length       width         height        clearance     wheel         nose          belt
    "hatchback": [(3.55, 4.4), (1.6, 1.82), (1.42, 1.53), (0.17, 0.21), (0.56, 0.65), (0.7, 0.81), (0.89, 0.98)],
    "sedan":     [(4.3, 5.05), (1.68, 1.87), (1.39, 1.5), (0.17, 0.22), (0.6, 0.68), (0.67, 0.81), (0.88, 0.99)],
    "estate":    [(4.4, 4.9), (1.7, 1.85), (1.43, 1.53), (0.17, 0.22), (0.61, 0.68), (0.68, 0.81), (0.9, 0.99)],
    "suv":       [(4.2, 5.1), (1.76, 1.98), (1.6, 1.9), (0.26, 0.4), (0.67, 0.81), (0.89, 1.11), (1.05, 1.24)],
    "pickup":    [(5.0, 6.0), (1.75, 2.03), (1.7, 2.0), (0.33, 0.47), (0.74, 0.86), (0.99, 1.28), (1.12, 1.38)],
    "minivan":   [(3.9, 5.1), (1.6, 1.97), (1.62, 1.85), (0.19, 0.25), (0.58, 0.71), (0.76, 0.9), (1.0, 1.13)],
    "van":       [(4.5, 5.9), (1.7, 2.05), (1.88, 2.55), (0.26, 0.38), (0.64, 0.76), (0.85, 1.07), (1.12, 1.38)],
    "bus":       [(7.0, 12.0), (2.1, 2.55), (2.7, 3.3), (0.3, 0.38), (0.82, 1.04), (1.05, 1.2), (1.3, 1.55)],
    "lorry":     [(5.5, 8.5), (1.95, 2.5), (2.25, 3.1), (0.4, 0.55), (0.76, 1.05), (1.15, 1.65), (1.35, 1.95)],
}  # fmt: skip
# Styling, as fractions of the length. These vary independently.
_PROPORTIONS: dict[BodyType, list[tuple[float, float]]] = {
    #             bonnet        windscreen    deck           rear window    overhangs: front, rear
    "hatchback": [(0.19, 0.26), (0.16, 0.22), (0.02, 0.04), (0.07, 0.16), (0.19, 0.21), (0.15, 0.19)],
    "sedan":     [(0.21, 0.28), (0.13, 0.19), (0.08, 0.18), (0.11, 0.19), (0.17, 0.21), (0.21, 0.24)],
    "estate":    [(0.23, 0.28), (0.14, 0.19), (0.02, 0.03), (0.07, 0.13), (0.18, 0.21), (0.21, 0.24)],
    "suv":       [(0.23, 0.28), (0.09, 0.18), (0.015, 0.03), (0.03, 0.12), (0.17, 0.21), (0.19, 0.23)],
    "pickup":    [(0.22, 0.26), (0.09, 0.13), (0.29, 0.43), (0.015, 0.03), (0.16, 0.18), (0.2, 0.23)],
    "minivan":   [(0.12, 0.22), (0.14, 0.22), (0.012, 0.025), (0.03, 0.08), (0.17, 0.2), (0.17, 0.22)],
    "van":       [(0.07, 0.18), (0.12, 0.17), (0.008, 0.012), (0.01, 0.03), (0.16, 0.2), (0.19, 0.24)],
    "bus":       [(0.008, 0.015), (0.015, 0.04), (0.004, 0.006), (0.004, 0.01), (0.17, 0.22), (0.25, 0.29)],
    "lorry":     [(0.012, 0.03), (0.025, 0.05), (0.68, 0.73), (0.004, 0.008), (0.16, 0.19), (0.22, 0.28)],
}  # fmt: skip
BODY_TYPES: tuple[BodyType, ...] = tuple(_SIZES)
COMMERCIAL_TYPES = ("pickup", "van", "bus", "lorry")


def sample_body(body_type: BodyType, rng: np.random.Generator) -> Body:
    """Return random dimensions within the ranges of `body_type`."""
    size = rng.uniform()
    sizes = [float(np.interp(0.7 * size + 0.3 * rng.uniform(), (0, 1), bounds)) for bounds in _SIZES[body_type]]
    proportions = [sizes[0] * rng.uniform(*bounds) for bounds in _PROPORTIONS[body_type]]
    if body_type in COMMERCIAL_TYPES:
        stance = rng.uniform((0.5, 0, 0, 0.08), (1, 0.04, 0.1, 0.22))
    else:
        stance = rng.uniform((0, 0.04, 0.01, 0.08), (0.9, 0.2, 0.09, 0.2))
    return Body(body_type, *sizes, *proportions, *stance.tolist())


def get_sill_height_m(body_type: BodyType) -> float:
    """Return the typical height of the bottom of the doors above the road."""
    return float(np.mean(_SIZES[body_type][3]))


def infer_body_type(length_m: float, height_m: float) -> BodyType:
    """Return the body type whose mean length and height are closest to these, on a log scale."""

    def compute_size_error(body_type: BodyType) -> float:
        length, _, height = np.mean(_SIZES[body_type][:3], axis=1)
        return float(np.hypot(np.log(length / length_m), 2 * np.log(height / height_m)))

    return min(BODY_TYPES, key=compute_size_error)

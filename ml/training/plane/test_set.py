"""Parameters of the synthetic test set, modeled on the board of the plane paper in docs/papers.md.

They were fixed before any tuning, and must never be made easier.
"""

from ml.optics.lens import Lens

SEED = 20270107
COUNT = 60
AREA_CM = (207, 171)
MARK_CM = 14
OBJECT_CM = ((4, 6),) * 10 + ((10, 14),) * 2  # ten robots and two carts
HEIGHTS_CM = (0, 3)  # one height is sampled per scene; each object is within 25% of it
MAX_TILT_DEG = 35
MAX_SHADOW_OPACITY = 0.45
AUGMENTATION_STRENGTH = 0.3
LENSES = (  # used alternately: a webcam's barrel distortion and a phone's pincushion distortion
    Lens(width=1920, height=1080, fx=1380, fy=1378, cx=972, cy=531, distortion=[-0.36, 0.13, 0.001, -0.0006]),
    Lens(width=1920, height=1080, fx=1560, fy=1561, cx=951, cy=547, distortion=[0.09, -0.12, -0.0008, 0.0005]),
)

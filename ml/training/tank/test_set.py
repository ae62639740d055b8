"""Parameters of the synthetic test set. They were fixed before any training, and must never be made easier."""

SEED = 20270106
COUNT = 300
SIZE_PX = (800, 600)
SHAPES = ("box", "cylinder", "box", "cylinder", "box", "beaker")  # used in rotation
EMPTY_INTERVAL = 11
LEVELS = (0.06, 0.95)
FILL_FRACTIONS = (0.45, 0.92)  # of the image, along the dimension that limits the vessel's size
MAX_ELEVATION_DEG = 35
AUGMENTATION_STRENGTH = 0.5
BACKGROUND_SEEDS = (1_000_000, 1_000_003)  # disjoint from the training seeds

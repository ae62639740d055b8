"""The registry of each kind's scene generator, trainers and scorer. Importing it loads PyTorch."""

from ml.training.flood.kind import FLOOD_TRAINING
from ml.training.gauge.kind import GAUGE_TRAINING
from ml.training.kind_definition import Trainer, TrainingKind
from ml.training.meter.kind import METER_TRAINING
from ml.training.plane.kind import PLANE_TRAINING
from ml.training.tank.kind import TANK_TRAINING
from ml.training.train_router import ROUTER_TRAINER

TRAINING_KINDS: dict[str, TrainingKind] = {
    "flood": FLOOD_TRAINING,
    "gauge": GAUGE_TRAINING,
    "meter": METER_TRAINING,
    "plane": PLANE_TRAINING,
    "tank": TANK_TRAINING,
}
TRAINERS: dict[str, Trainer] = {
    **{trainer.name: trainer for kind in TRAINING_KINDS.values() for trainer in kind.trainers},
    ROUTER_TRAINER.name: ROUTER_TRAINER,
}

"""The flood depth kind's entry in `ml.kinds.KINDS`."""

from ml.flood import correction
from ml.flood.schema import FloodObservation, FloodSite
from ml.flood.solve import solve
from ml.kind_definition import Kind

FLOOD = Kind(
    subject="a flood",
    observer_path="ml.flood.observe:FloodObserver",
    solve=solve,
    corrector=correction,
    observation_class=FloodObservation,
    site_class=FloodSite,
)

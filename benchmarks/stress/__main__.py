"""Command line of the stress test."""

import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from benchmarks import stress
from benchmarks.stress import contention, fault_injection, limits, load, surge
from benchmarks.stress.environment import StressHarness

SCENARIOS = {
    "crashes": fault_injection.run_uploads_with_crashes,
    "poison": fault_injection.run_poison_photo,
    "disk": limits.run_full_disk,
    "limits": limits.run_oversized_requests,
    "intake": load.run_upload_load,
    "memory": load.run_memory_soak,
    "downloads": contention.run_paused_downloads,
    "import": contention.run_large_imports,
    "surge": surge.run_surge,
}

parser = ArgumentParser(description=stress.__doc__)
parser.add_argument("set_up", choices=["default", "city"])
parser.add_argument("parts", nargs="*", choices=SCENARIOS, help="default: all")
parser.add_argument("--keep", action="store_true", help="keep the temporary directory and its logs")
parser.add_argument("--scale", type=float, default=1, help="multiplies the size of downloads, import and surge")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory(prefix="storm-", delete=not arguments.keep) as directory:
    print(f"In {directory}", flush=True)
    harness = StressHarness(Path(directory), arguments.set_up == "city", arguments.scale)
    try:
        for name in (name for name in SCENARIOS if name in (arguments.parts or SCENARIOS)):
            SCENARIOS[name](harness)
    finally:
        harness.stop()
sys.exit(bool(harness.failures))

"""The only module that imports OpenVINO. It first blocks the telemetry package, so no usage data is sent."""

import sys
from importlib import import_module
from typing import Any

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

openvino: Any = import_module("openvino")
ops: Any = import_module("openvino.opset13")
import_module("openvino.passes")

"""Builds the template context for a recording's result."""

from typing import Any, cast

from ml.measurement import Measurement
from ml.tank.behavior_features import FEATURES
from ml.tank.schema import RecordingDetails
from webapp.submissions.models import Submission
from webapp.tanks.forms import build_range_formset, format_duration


def build_behavior_context(recording: Submission, result: Measurement) -> dict[str, Any]:
    """Return the template context for a recording's clips, range formset, alarm episodes and feature charts."""
    details = cast(RecordingDetails, result.details)
    alarm, pairing = details.get("alarm"), details["pairing"]
    windows, episodes = details.get("windows", []), alarm["episodes"] if alarm else []
    titles = {name: (title, unit.replace("L", details["unit"])) for name, (title, unit) in FEATURES.items()}
    measured_features = [name for name in FEATURES if any(name in window["features"] for window in windows)]
    return {
        "clips": list(zip(details["views"], recording.media.all(), strict=True)),
        "range_formset": build_range_formset(recording),
        "episodes": [
            dict(episode)
            | {"start": format_duration(episode["start_s"]), "end": format_duration(episode["end_s"])}
            | {"features": [titles[name][0].split(",")[0].lower() for name in episode["features"]]}
            for episode in episodes
        ],
        "length": format_duration(details["seconds"]),
        "charts": {
            "features": [
                {"name": name, "title": titles[name][0], "unit": titles[name][1]} for name in measured_features
            ],
            "windows": windows,
            "method": alarm["method"] if alarm else None,
            "delay": pairing["front_delay_s"] if pairing else 0,
        },
    }

"""Forms for a recording's labeled time ranges and its track segments."""

from datetime import timedelta
from typing import Any, get_args

from django import forms

from ml.media import video
from ml.tank.site import MAX_RANGES, Label
from webapp.submissions.models import Submission

SEGMENT_SECONDS = 60


def format_duration(seconds: float) -> str:
    """Format `seconds` as m:ss or h:mm:ss, with tenths of a second if they are nonzero."""
    minutes, remaining_seconds = divmod(round(seconds, 1), 60)
    seconds_text = f"{remaining_seconds:04.1f}".removesuffix(".0")
    return (
        f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds_text}" if minutes >= 60 else f"{minutes:.0f}:{seconds_text}"
    )


class TimeField(forms.DurationField):
    """An offset into a recording, entered as seconds or as m:ss."""

    widget = forms.TextInput({"placeholder": "m:ss", "autocomplete": "off"})
    default_error_messages = {"invalid": "Give seconds, or minutes and seconds as in 1:30."}

    def prepare_value(self, value: Any) -> Any:
        return format_duration(value.total_seconds()) if isinstance(value, timedelta) else value


class RangeForm(forms.Form):
    """One labeled time range of a recording."""

    start = TimeField(label="From")
    end = TimeField(label="To")
    label = forms.ChoiceField(
        label="Behaviour", choices=[(name, name.capitalize()) for name in get_args(Label)], initial="baseline"
    )


def build_range_formset(recording: Submission, data: Any = None) -> Any:
    """Return a formset of the recording's labeled time ranges, bound to `data` if it is provided."""
    formset_class = forms.formset_factory(
        RangeForm, extra=1, max_num=MAX_RANGES, absolute_max=MAX_RANGES, validate_max=True, can_delete=True
    )
    initial = [
        {
            "start": timedelta(seconds=time_range["start_s"]),
            "end": timedelta(seconds=time_range["end_s"]),
            "label": time_range["label"],
        }
        for time_range in recording.setup.get("ranges", [])
    ]
    return formset_class(data, initial=initial, prefix="ranges")


class TrackSegmentForm(forms.Form):
    """The index of a one-minute segment of a recording."""

    minute = forms.IntegerField(min_value=0, max_value=video.MAX_DURATION_SECONDS // SEGMENT_SECONDS)

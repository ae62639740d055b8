"""Shared input types and validators, and uniform error messages for pydantic and Django validation errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pydantic
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from pydantic_core import PydanticCustomError

from ml.errors import BadInputError
from ml.site_loader import get_error_message

SUPPORTED_YEARS = range(1900, 9000)


def _validate_year(time: datetime) -> datetime:
    if time.year not in SUPPORTED_YEARS:
        raise ValueError("give a year from 1900 on")
    return time


def _reject_numeric_time(value: object) -> object:
    """Reject a number or a numeric string, which pydantic would parse as a Unix timestamp."""
    if isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch(r"[-+.\deE]+", value)):
        raise PydanticCustomError("datetime_type", "give a time such as 2024-05-31T14:30:00+02:00")
    return value


def _require_json_number(value: object) -> object:
    """Reject a boolean or a string, which pydantic would coerce to an integer."""
    if isinstance(value, bool | str):
        raise PydanticCustomError("int_type", "give a number")
    return value


# Accepts the JSON number 2.0, and rejects the string "2".
JsonInteger = Annotated[int, pydantic.BeforeValidator(_require_json_number)]
Id = Annotated[int, pydantic.Field(ge=1, le=2**31 - 1)]
JsonId = Annotated[Id, pydantic.BeforeValidator(_require_json_number)]
NulFreeText = Annotated[str, pydantic.Field(pattern=r"^[^\x00]*$")]
AwareTime = Annotated[
    pydantic.AwareDatetime, pydantic.BeforeValidator(_reject_numeric_time), pydantic.AfterValidator(_validate_year)
]


def parse_time_zone(name: str | None) -> ZoneInfo | None:
    """Return the IANA time zone `name`, or None if `name` is empty. Raise BadInputError if it is unknown."""
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError) as error:
        raise BadInputError(f"'{name}' is not a time zone. Write it as Europe/Madrid.") from error


def require_storable_text(value: object, name: str = "text") -> None:
    """Raise BadInputError if any string in `value` has a NUL or a lone surrogate, which PostgreSQL can't store."""
    if isinstance(value, str) and re.search(r"[\x00\ud800-\udfff]", value):
        raise BadInputError(f"The value of {name} has a NUL or another invalid character.")
    if isinstance(value, dict):
        for key, item in value.items():
            require_storable_text(key, f"a key in {name}")
            require_storable_text(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            require_storable_text(item, name)


def build_range_validators(low: Any, high: Any) -> list[Any]:
    """Return Django validators for the inclusive range from `low` to `high`."""
    return [MinValueValidator(low), MaxValueValidator(high)]


def format_error_messages(error: pydantic.ValidationError | ValidationError) -> list[str]:
    """Return one user-facing sentence for each error in a pydantic or Django ValidationError."""
    if isinstance(error, pydantic.ValidationError):
        return [
            _format_error_message(detail["loc"][-1] if detail["loc"] else None, get_error_message(detail))
            for detail in error.errors()
        ]
    messages_by_field = error.message_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.messages}
    return [
        _format_error_message(field, message) for field, messages in messages_by_field.items() for message in messages
    ]


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Re-raise a pydantic or Django ValidationError as BadInputError."""
    try:
        yield
    except (pydantic.ValidationError, ValidationError) as error:
        raise BadInputError(" ".join(format_error_messages(error))) from error


def _format_error_message(field: object, message: str) -> str:
    """Return `message` as a capitalized sentence, prefixed with the name of `field` if there is one."""
    text = f"{field.replace('_', ' ')}: {message}" if isinstance(field, str) and field != NON_FIELD_ERRORS else message
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."

"""Reads a site's settings from JSON."""

import json
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ml.errors import BadInputError
from ml.file_reference import resolve_relative_path
from ml.kinds import KINDS
from ml.measurement import SiteSettings


def read_site_file(path: Path, expected_kind: str | None = None) -> SiteSettings:
    """Return the validated settings in the site file `path`, with file references resolved against its directory.

    Raises BadInputError if the file is invalid, a referenced file is missing, or its kind is not `expected_kind`.
    """
    try:
        payload = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInputError(f"{path} can't be read: {error.strerror}.") from error
    except ValueError as error:
        raise BadInputError(f"{path} is not valid JSON: {error}.") from error
    kind = payload.get("kind") if isinstance(payload, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        raise BadInputError(f'{path} must be an object whose "kind" is one of: {", ".join(KINDS)}.')
    if expected_kind not in (None, kind):
        raise BadInputError(f"{path} is a {kind} site, so it can't serve a {expected_kind}.")
    try:
        site = KINDS[kind].site_class.model_validate(payload, context={"base_directory": path.parent})
    except ValidationError as error:
        raise BadInputError(f"{path}: {'; '.join(format_validation_errors(error))}.") from error
    files = {name: resolve_relative_path(path.parent, file) for name, file in site.get_file_paths().items()}
    for name, file in files.items():
        if not file.is_file():
            raise BadInputError(
                f"{path}: its {'reference photo' if name == 'reference' else name} {file} is not there."
            )
    return site.model_copy(update=files)


def get_error_message(error_details: ErrorDetails) -> str:
    """Return a pydantic error's message without its "Value error, " prefix."""
    return error_details["msg"].removeprefix("Value error, ")


def format_validation_errors(error: ValidationError) -> list[str]:
    """Return a "field.path: message" string for each failure in `error`."""
    field_paths = (".".join(map(str, details["loc"])) for details in error.errors())
    messages = map(get_error_message, error.errors())
    return [
        f"{field_path}: {message}" if field_path else message
        for field_path, message in zip(field_paths, messages, strict=True)
    ]

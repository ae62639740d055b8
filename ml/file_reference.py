"""Settings that a site file gives either inline or as the relative path of a JSON file."""

import json
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, ValidationInfo

from ml.optics.lens import Lens


def resolve_relative_path(directory: Path, name: object) -> Path:
    """Return the path `name` relative to `directory`, accepting Windows separators."""
    return directory / str(name).replace("\\", "/")


def _load_referenced_json(value: Any, info: ValidationInfo) -> Any:
    """Return the content of the JSON file that `value` names, or `value` itself if it is not a file reference.

    Only site files supply a directory in the validation context, so settings from the web cannot reference files.
    """
    if not isinstance(value, str) or "base_directory" not in (info.context or ()):
        return value
    path = resolve_relative_path(cast(dict[str, Path], info.context)["base_directory"], value)
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ValueError(f"{path} can't be read: {error.strerror}") from error
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


FileReference = BeforeValidator(_load_referenced_json)
LensOrFileReference = Annotated[Lens | None, FileReference]

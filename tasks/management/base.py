"""The base class of the management commands."""

from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ml.errors import BadInputError, SetupError


class WaterlineCommand(BaseCommand):
    """A command that prints user-facing errors as one line, with no traceback."""

    requires_system_checks: list[str] = []

    def execute(self, *args: Any, **options: Any) -> str | None:
        """Run the command, converting input, setup and file errors to CommandError, which prints no traceback."""
        try:
            return super().execute(*args, **options)
        except (BadInputError, SetupError) as error:
            raise CommandError(str(error)) from error
        except OSError as error:
            if error.filename is None:
                raise
            raise CommandError(f"{error.filename}: {error.strerror}.") from error

"""The entry point of both `waterline` and manage.py."""

import os
import sys

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from webapp.data_directory import prepare_data_directory

# These commands do not create the data directory.
STANDALONE_COMMANDS = {
    "measure",
    "evaluate",
    "calibrate",
    "render_gallery",
    "synthesize",
    "train",
    "fetch_models",
    "help",
    "version",
}


def main() -> None:
    """Prepare the data directory if the command needs it, validate the settings, and run the command."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "webapp.settings")
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command not in STANDALONE_COMMANDS and not command.startswith("-"):
        try:
            prepare_data_directory()
        except OSError as error:
            sys.exit(f"The data folder {error.filename} can't be used: {error.strerror}.")
    try:
        settings.INSTALLED_APPS  # noqa: B018 (loads the settings module)
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line()

"""The Django app configuration of CSV imports."""

from django.apps import AppConfig


class ImportsConfig(AppConfig):
    name = "webapp.imports"
    label = "sheets"  # stored in table names, migrations and backups

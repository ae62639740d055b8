"""The database as lines of JSON that either engine can load, in this version or a later one.

The first line names the migrations that shaped it. Each table is a line with its columns, and then a line a row.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched, groupby
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.executor import MigrationExecutor

from ml.errors import BadInputError

FORMAT_VERSION = 1
# Heartbeats and incomplete uploads.
_EXCLUDED_MODELS = ("jobs.Worker", "operations.Scheduler", "tanks.Upload")
_BATCH_SIZE = 500


def dump_database() -> Iterator[str]:
    """Yield the lines of a dump of a consistent database snapshot, without blocking writers."""
    with _open_snapshot():
        executor = MigrationExecutor(connection)
        applied = sorted(set(executor.loader.applied_migrations) & set(executor.loader.graph.nodes))
        yield json.dumps({"format": FORMAT_VERSION, "migrations": applied}) + "\n"
        for model in _get_historical_models(executor, applied).get_models(include_auto_created=True):
            if model._meta.label not in _EXCLUDED_MODELS:
                columns = [field.attname for field in model._meta.concrete_fields]
                yield json.dumps({"table": model._meta.label, "columns": columns}) + "\n"
                for row in model._base_manager.values_list(*columns).iterator(_BATCH_SIZE):
                    yield json.dumps(row, default=_serialize_value) + "\n"


def is_database_empty() -> bool:
    """Return whether the database has no users and no submissions. Its tables may exist."""
    table_names = connection.introspection.table_names()
    checked_models = (apps.get_model(label) for label in ("accounts.User", "submissions.Submission"))
    return not any(
        model._meta.db_table in table_names and model._base_manager.values("pk").exists() for model in checked_models
    )


def load_database_dump(lines: Iterable[str]) -> None:
    """Load the dump `lines` into an empty database, which is left at the dump's migration state."""
    rows, executor = map(json.loads, lines), MigrationExecutor(connection)
    targets = _parse_migrations(next(rows), executor)
    if executor.loader.applied_migrations:
        executor.migrate([(app, None) for app in executor.loader.migrated_apps])
        executor = MigrationExecutor(connection)
    executor.migrate(list(dict(targets).items()))
    registry, tables = _get_historical_models(executor, targets), list[Any]()
    with transaction.atomic():
        for is_row, group in groupby(rows, lambda line: isinstance(line, list)):
            if is_row:
                _insert_rows(registry.get_model(tables[-1]["table"]), tables[-1]["columns"], group)
            else:
                tables += group
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(
                no_style(), [registry.get_model(table["table"]) for table in tables]
            ):
                cursor.execute(statement)


def iterate_file_names(lines: Iterable[str]) -> Iterator[str]:
    """Yield the name of each stored file that a row of the dump `lines` refers to."""
    records, executor = map(json.loads, lines), MigrationExecutor(connection)
    registry = _get_historical_models(executor, _parse_migrations(next(records), executor))
    for record in records:
        if isinstance(record, dict):
            table, columns = record["table"], record["columns"]
            fields = registry.get_model(table)._meta.concrete_fields
            file_columns = [field.attname for field in fields if isinstance(field, models.FileField)]
            continue
        row = dict(zip(columns, record, strict=True))
        yield from filter(None, (row[column] for column in file_columns))
        if table == "sites.SiteVersion" and (detector := row["settings"].get("detector")):
            yield detector


def _parse_migrations(header: dict[str, Any], executor: MigrationExecutor) -> list[tuple[str, str]]:
    """Return the dump's (app, migration) pairs. Raise BadInputError if a later version wrote it."""
    targets = [(app, name) for app, name in header["migrations"]]
    if header["format"] > FORMAT_VERSION or not set(targets) <= set(executor.loader.graph.nodes):
        raise BadInputError("The backup was made by a later version of Waterline than this one.")
    return targets


def _insert_rows(model: type[models.Model], columns: list[str], rows: Iterable[list[Any]]) -> None:
    """Bulk-insert `rows` into `model`, preserving their timestamps."""
    fields: list[Any] = [model._meta.get_field(name) for name in columns]
    for field in fields:
        field.auto_now = field.auto_now_add = False
    for batch in batched(rows, _BATCH_SIZE, strict=False):
        records = (
            {field.attname: field.to_python(value) for field, value in zip(fields, row, strict=True)} for row in batch
        )
        model._base_manager.bulk_create(model(**record) for record in records)


def _get_historical_models(executor: MigrationExecutor, migrations: list[tuple[str, str]]) -> Any:
    """Return the model registry at the state of `migrations`."""
    return executor.loader.project_state(list(dict(migrations).items())).apps


def _serialize_value(value: object) -> str:
    """Return a value that JSON cannot represent as text, using Base64 for binary data."""
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


@contextmanager
def _open_snapshot() -> Iterator[None]:
    """Open a read transaction that sees one consistent snapshot."""
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        with _use_deferred_transactions(), transaction.atomic():
            yield
    else:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield


@contextmanager
def _use_deferred_transactions() -> Iterator[None]:
    """Use SQLite's DEFERRED mode in the context, so that BEGIN does not take the write lock."""
    sqlite: Any = connection
    previous_mode, sqlite.transaction_mode = sqlite.transaction_mode, "DEFERRED"
    try:
        yield
    finally:
        sqlite.transaction_mode = previous_mode

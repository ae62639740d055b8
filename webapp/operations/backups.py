"""Backup and restore. A backup directory has the stored files, the secret key and a database dump, written last."""

import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command

from ml.errors import BadInputError
from webapp.data_directory import write_secret
from webapp.jobs.models import Job
from webapp.operations import database_dump
from webapp.submissions.storage import walk_storage

DUMP_FILE_NAME, MEDIA_DIRECTORY_NAME, SECRET_KEY_FILE_NAME = "database.jsonl.gz", "media", "secret_key"


def create_backup(backup_directory: Path) -> int:
    """Write a backup to the empty `backup_directory`, and return the number of stored files in it."""
    if backup_directory.exists() and any(backup_directory.iterdir()):
        raise BadInputError(
            f"{backup_directory} is not empty. Name a new folder, so that no good backup is overwritten."
        )
    if backup_directory.resolve().is_relative_to(settings.MEDIA_ROOT):
        raise BadInputError(f"{backup_directory} is inside the folder of stored files.")
    backup_directory.mkdir(parents=True, exist_ok=True)
    backup_directory.chmod(0o700)
    (backup_directory / SECRET_KEY_FILE_NAME).write_text(settings.SECRET_KEY)
    # Copy before and after the dump, so that files deleted or added during it are included.
    _copy_files(backup_directory / MEDIA_DIRECTORY_NAME)
    partial_path = backup_directory / f"{DUMP_FILE_NAME}.part"
    with gzip.open(partial_path, "wt", 3, encoding="utf-8") as database:
        database.writelines(database_dump.dump_database())
    file_count = _copy_files(backup_directory / MEDIA_DIRECTORY_NAME)
    os.sync()
    partial_path.rename(backup_directory / DUMP_FILE_NAME)
    return file_count


def restore_backup(backup_directory: Path, *, allow_missing_files: bool = False) -> int:
    """Restore a backup into an empty installation, and return the number of missing files.

    Nothing is written unless the backup is valid. An interrupted restore can be rerun.
    """
    if not (backup_directory / DUMP_FILE_NAME).exists():
        raise BadInputError(
            f"{backup_directory} has no {DUMP_FILE_NAME}, so it is no backup, or one that was not finished."
        )
    if not database_dump.is_database_empty():
        raise BadInputError(
            "This installation already has people or uploads. Restore into a new data folder or database."
        )
    secret_key, missing_names = (
        (backup_directory / SECRET_KEY_FILE_NAME).read_text(),
        find_missing_files(backup_directory),
    )
    if missing_names and not allow_missing_files:
        raise BadInputError(
            f"{len(missing_names):,} files that the database refers to are missing or empty in "
            f"{backup_directory / MEDIA_DIRECTORY_NAME}, such as {missing_names[0]}. "
            "Nothing was restored. Copy the whole backup, or pass --allow-missing-files."
        )
    for path in (path for path in (backup_directory / MEDIA_DIRECTORY_NAME).rglob("*") if path.is_file()):
        name = path.relative_to(backup_directory / MEDIA_DIRECTORY_NAME).as_posix()
        default_storage.delete(name)
        with path.open("rb") as file:
            default_storage.save(name, File(file))
    write_secret(SECRET_KEY_FILE_NAME, secret_key)
    with _open_dump(backup_directory) as database:
        database_dump.load_database_dump(database)
    call_command("migrate", verbosity=0)
    # Workspace files change too often to be copied consistently, so tracking jobs restart.
    Job.objects.filter_unfinished().filter(task=Job.Task.TRACK).update(checkpoint={}, progress=0)
    return len(missing_names)


def find_missing_files(backup_directory: Path) -> list[str]:
    """Return the names of the files that the backup's rows refer to, and that are absent or empty in it."""

    def is_missing(name: str) -> bool:
        path = backup_directory / MEDIA_DIRECTORY_NAME / name
        return not (path.is_file() and path.stat().st_size)

    with _open_dump(backup_directory) as database:
        return sorted(set(filter(is_missing, database_dump.iterate_file_names(database))))


@contextmanager
def _open_dump(backup_directory: Path) -> Iterator[IO[str]]:
    """Open the backup's database dump as text. Raise BadInputError if it is empty or corrupt."""
    path = backup_directory / DUMP_FILE_NAME
    try:
        if not path.stat().st_size:
            raise EOFError("the file is empty")
        with gzip.open(path, "rt", encoding="utf-8") as database:
            yield database
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise BadInputError(f"{path} is damaged ({error}). No row was restored.") from error


def _copy_files(output_directory: Path) -> int:
    """Copy each stored file to `output_directory`, and return the file count.

    Stored files are immutable, so an existing copy is replaced only if its size shows that it is incomplete.
    """
    file_count = 0
    for name in walk_storage():
        with suppress(FileNotFoundError):
            destination = output_directory / name
            if not destination.exists() or destination.stat().st_size != default_storage.size(name):
                destination.parent.mkdir(parents=True, exist_ok=True)
                with default_storage.open(name) as source, destination.open("wb") as file:
                    shutil.copyfileobj(source, file)
            file_count += 1
    return file_count

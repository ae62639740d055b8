"""Tests restoring a backup whose media files are missing or damaged."""

import shutil
import subprocess

import pytest

from tests.harness.archives import serve_archive, unpack_archive


@pytest.mark.slow
def test_a_backup_without_media_is_rejected_before_anything_is_written(tmp_path, capfd):
    installation, backup_directory = unpack_archive(tmp_path), tmp_path / "backup"
    shutil.rmtree(installation.data_directory)
    media_directory = (backup_directory / "media").rename(tmp_path / "media")
    file_count = sum(
        path.is_file() for path in media_directory.rglob("*") if not path.is_relative_to(media_directory / "work")
    )
    with pytest.raises(subprocess.CalledProcessError):
        installation.run_command("restore", str(backup_directory))
    assert f" {file_count} files that the database refers to are missing" in capfd.readouterr().err
    media_directory.rename(backup_directory / "media")
    installation.run_command("restore", str(backup_directory))
    with serve_archive(tmp_path) as client:
        installation.assert_contents_intact(client)


@pytest.mark.slow
def test_allow_missing_files_restores_a_backup_with_a_truncated_file(tmp_path, capfd):
    installation, backup_directory = unpack_archive(tmp_path), tmp_path / "backup"
    shutil.rmtree(installation.data_directory)
    next((backup_directory / "media" / "originals").rglob("*.*")).write_bytes(b"")
    installation.run_command("restore", str(backup_directory), "--allow-missing-files")
    assert "Restored, without 1 missing" in capfd.readouterr().out
    installation.run_command("backup", str(tmp_path / "second"))
    assert "needs --allow-missing-files" in capfd.readouterr().err

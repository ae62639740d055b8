"""Tests that the data directories and backups of earlier versions load without data loss."""

import shutil
import subprocess

import pytest

from tests.harness.archives import ARCHIVES, serve_archive, unpack_archive

parametrize_archives = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)


@pytest.mark.slow
@parametrize_archives
def test_archived_data_directory_migrates_without_data_loss(archive, tmp_path):
    installation = unpack_archive(tmp_path, archive)
    with serve_archive(tmp_path) as client:
        installation.assert_contents_intact(client)


@pytest.mark.slow
@parametrize_archives
def test_archived_backup_restores_intact_and_never_overwrites_existing_data(archive, tmp_path, capfd):
    installation = unpack_archive(tmp_path, archive)
    for command in ("restore", "backup"):
        with pytest.raises(subprocess.CalledProcessError):
            installation.run_command(command, str(tmp_path / "backup"))
    assert "already has people" in capfd.readouterr().err
    shutil.rmtree(installation.data_directory)
    installation.run_command("migrate", "-v0")
    installation.run_command("restore", str(tmp_path / "backup"))
    with serve_archive(tmp_path) as client:
        installation.assert_contents_intact(client)

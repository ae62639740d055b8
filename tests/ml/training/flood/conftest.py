import pytest
from django.core.management import call_command


@pytest.fixture(scope="session")
def scene_directory(tmp_path_factory):
    """Return a directory of four generated flood scenes."""
    directory = tmp_path_factory.mktemp("scenes")
    call_command("synthesize", "flood", out=directory, count=4, seed=5, processes=1)
    return directory

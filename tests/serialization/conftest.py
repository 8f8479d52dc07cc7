import pytest


@pytest.fixture(params=[".safetensors", ".lcd"])
def path(request, tmp_path):
    """A path in an empty folder, for each format that holds a checkpoint."""
    return tmp_path / f"state{request.param}"

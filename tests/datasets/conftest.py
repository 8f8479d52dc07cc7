import pytest

from tests.datasets.files import ALL


@pytest.fixture(autouse=True)
def no_real_mirrors(monkeypatch):
    """No test can reach the internet, whatever it asks for."""
    for kind in ALL:
        monkeypatch.setattr(kind, "mirrors", ())


@pytest.fixture(params=ALL, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param

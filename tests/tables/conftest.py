import pytest

from dre.tables import locations


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """Every file here is fresh, and complete."""
    monkeypatch.setattr(locations, "QUIET", 0)

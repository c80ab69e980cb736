"""The tests in this folder need no database, and fail if they ask for one."""

import pytest


@pytest.fixture(scope="session")
def server_urls():
    """Replaces the fixture on which every database fixture depends."""
    pytest.fail("a test that needs a database belongs in tests/integration", pytrace=False)


@pytest.fixture(autouse=True)
def no_embedded_server(monkeypatch):
    """Makes a bare `Ledger.open()` fail too, where it would start a server."""
    monkeypatch.setenv("EVERWAS_EMBEDDED", "false")

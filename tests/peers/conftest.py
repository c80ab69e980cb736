"""Tests against the real packages that everwas stands in for. `make test-full` installs those."""

import importlib.util
import warnings

import psycopg
import pytest


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """Imports a module of a peer, with its telemetry off and its files in a temporary folder."""

    def load(name):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return importlib.import_module(name)
            except ModuleNotFoundError:
                pytest.skip(f"{name} is not installed; `make test-full` installs it apart")

    with pytest.MonkeyPatch.context() as patch:
        # The TypeScript client takes only this spelling, in lower case.
        patch.setenv("MEM0_TELEMETRY", "false")
        patch.setenv("MEM0_DIR", str(tmp_path_factory.mktemp("mem0")))
        patch.setenv("LANGSMITH_TRACING", "false")
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield load


@pytest.fixture(scope="session")
def mem0(peer):
    assert not peer("mem0.memory.telemetry").MEM0_TELEMETRY
    return peer("mem0")


@pytest.fixture
def their_url(make_database):
    """An empty database for a peer, as a URL."""
    parts = psycopg.conninfo.conninfo_to_dict(make_database(bare=True))
    return "postgresql://?" + "&".join(f"{name}={value}" for name, value in parts.items())

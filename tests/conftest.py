import pytest
from hypothesis import settings

from tests.support.faults import unused_port
from tests.support.postgres import new_database, postgres_server
from tests.support.upstream import Upstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="module")
async def upstream():
    async with Upstream() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as url:
        yield url


@pytest.fixture(scope="module")
def postgres_url(postgres):
    """An empty database for the module."""
    return new_database(postgres)


@pytest.fixture
def nowhere():
    """A `host:port` that refuses connections, held for the length of the test."""
    with unused_port() as port:
        yield f"127.0.0.1:{port}"

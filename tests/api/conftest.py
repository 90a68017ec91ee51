import pytest

from tests.running import Service, redis_running


@pytest.fixture(scope="session")
def two_owners(tmp_path_factory):
    """An API with no worker and small limits. Its client has Ann's key, and `bob` is the other owner's header."""
    folder = tmp_path_factory.mktemp("two_owners")
    limits = {"max_waiting_clients": 4, "max_open_uploads": 4, "max_queued_jobs": 8}
    owners = {"api_keys": "key-a,key-b", "key_owners": "ann,bob", "webhook_networks": "127.0.0.0/8"}
    with (
        redis_running(folder) as url,
        Service(folder, redis_url=url, cors_origins="https://app.example", **limits, **owners) as running,
    ):
        running.http.headers["Authorization"] = "Bearer key-a"
        running.bob = {"Authorization": "Bearer key-b"}
        running.start("api")
        running.await_ready("/healthz")
        yield running


@pytest.fixture
def idle_api(two_owners):
    """`two_owners`, with no job left queued afterwards."""
    yield two_owners
    for headers in ({}, two_owners.bob):
        two_owners.http.post("/v1/jobs/cancel?status=queued", headers=headers).raise_for_status()

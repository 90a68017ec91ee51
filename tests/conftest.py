import signal

import pytest
import torch
from hypothesis import settings

from restora import Client
from restora.compute.models import load_model
from restora.model_store import ModelStore
from restora.startup import loading_for_good
from restora.tasks.registry import TASKS
from tests.running import Service, redis_running
from tests.scheduling import ByFile, rank

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and so would every command that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_make_scheduler(config, log):
    return ByFile(config, log)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=rank)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("There is no GPU.")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with loading_for_good():
        return (yield)


@pytest.fixture(scope="session")
def deblur_network():
    return load_model(ModelStore(), "deblur", torch.device("cpu")).network


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One `restora serve` for all tests that leave it as they found it."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        running.start("serve")
        running.await_ready()
        yield running
        # Every output that any test has caused must be as OpenAPI describes it.
        with Client(running.url, trust_env=False) as client:
            for job in client.jobs(status="succeeded"):
                is_video = str(job.result_type).startswith("video/")
                output = TASKS[job.task].for_kind(is_video).output(**job.output)
                assert output.model_dump(exclude_unset=True) == job.output


@pytest.fixture
def redis_url(tmp_path):
    with redis_running(tmp_path) as url:
        yield url

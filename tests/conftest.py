import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor

import faults
import pytest
from hypothesis import settings
from scenes import Town, street

os.environ.update(HF_HUB_OFFLINE="1", ORT_DISABLE_TELEMETRY="1", OMP_WAIT_POLICY="PASSIVE")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="Run every kill and damaged input, and not a sample.")


def pytest_collection_modifyitems(items):
    """Training takes longest, so it starts first and the other process does the rest meanwhile."""
    items.sort(key=lambda item: item.path.name != "test_training.py")


@pytest.fixture
def sample(request):
    """How many of a long run's cases to try: a few, or with --soak all `of` them."""
    return lambda few, of: of if request.config.getoption("--soak") else few


@pytest.fixture(scope="session")
def forks():
    """Runs some `faults.Run` at once. This process has threads by now, so another one does the forking."""
    if sys.platform != "linux":
        pytest.skip("faults are made with Linux's own system calls")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), faults.warm_up) as pool:
        yield lambda *runs: pool.submit(faults.together, *runs).result()


@pytest.fixture
def lawn():
    return Town.lawn()


@pytest.fixture
def surveys(tmp_path):
    """The street's two dates as survey folders, in line with each other."""
    before, after = street()
    return before.save(tmp_path / "2023"), after.save(tmp_path / "2025")

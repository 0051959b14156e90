import os

import pytest
from hypothesis import settings
from scenes import Town, street

os.environ.update(HF_HUB_OFFLINE="1", OMP_WAIT_POLICY="PASSIVE")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def lawn():
    return Town.lawn()


@pytest.fixture
def surveys(tmp_path):
    """The street's two dates as survey folders, in line with each other."""
    before, after = street()
    return before.save(tmp_path / "2023"), after.save(tmp_path / "2025")

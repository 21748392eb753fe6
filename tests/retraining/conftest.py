import pytest

from tests.retraining.nightly import Nightly


@pytest.fixture
def nightly(tmp_path):
    """Ten days of log, and no model yet. Nothing here needs a JVM."""
    return Nightly(tmp_path).configure().deliver_through(10)

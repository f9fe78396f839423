import pytest

import mercer


@pytest.fixture
def threads():
    """Put the number of threads back after a test."""
    before = mercer.get_num_threads()
    yield
    mercer.set_num_threads(before)

import pytest

from browsing import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running

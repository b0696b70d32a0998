from contextlib import ExitStack

import pytest

from tokenwheel.guard.server import in_front_of


@pytest.fixture
def guard():
    """Starts a guard in front of a server, and gives the guard's address."""
    with ExitStack() as guards:
        yield lambda url: guards.enter_context(in_front_of(url.rstrip("/") + "/v1", None))

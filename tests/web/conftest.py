import threading
from contextlib import ExitStack, contextmanager

import pytest

from tokenwheel.web import server


@contextmanager
def serving(model, *options):
    with server.listen("127.0.0.1", 0) as listener:
        running = server.configured(server.create_app(model, *options))
        thread = threading.Thread(target=running.run, args=([listener],))
        address = server.address_of(listener)
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def address(model):
    with serving(model) as url:
        yield url


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))

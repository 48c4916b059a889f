"""The portal's real ASGI application on a thread of this process, so tests can break its disk."""

import socket
import threading

import pytest
import uvicorn

from portal.asgi import application
from tests.storage.clients import Person, wait_until


@pytest.fixture(scope="package")
def storage_server():
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture(autouse=True)
def blob_root(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    settings.ROOST_BLOBS = tmp_path / "blobs"
    return settings.ROOST_BLOBS


@pytest.fixture
def alice(transactional_db, storage_server):
    with Person("alice", storage_server) as person:
        yield person


@pytest.fixture
def bob(transactional_db, storage_server):
    with Person("bob", storage_server) as person:
        yield person

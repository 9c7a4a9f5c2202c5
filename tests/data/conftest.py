import functools
import http.server
import threading

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RELAE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """A loopback web server for the files in `.folder`, at `.url`, that lists its `.requests`."""
    folder, requests = tmp_path_factory.mktemp("served"), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_error(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as web:
        web.folder, web.requests, web.url = folder, requests, f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield web
        web.shutdown()

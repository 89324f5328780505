"""Connection timeouts and protocol errors, on raw sockets."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.servers import Server

TIMEOUT_SECONDS = 1
LARGE_BYTE_COUNT = 50_000_000
# The real HttpServer, with handlers that are slower and larger than any placement in a test.
SERVER_SCRIPT = f"""
import time
from fastapi import Response
from taxograft.web.application import create_app
from taxograft.web.guards import AccessPolicy
from taxograft.web.server import HttpServer

app = create_app("Test")
app.get("/slow")(lambda: time.sleep({2.5 * TIMEOUT_SECONDS}))
app.get("/large")(lambda: Response(bytes({LARGE_BYTE_COUNT})))

@app.post("/count")
def count_items(items: list[int]):
    return len(items)

server = HttpServer(AccessPolicy(), 0, {TIMEOUT_SECONDS})
server.serve_forever(app, lambda: print(server.get_url(), flush=True))
"""
POST_HEAD = (
    b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n"
)
GET_REQUEST = b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def port():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER_SCRIPT], text=True, **pipes) as process:
        yield urlsplit(process.stdout.readline()).port
        process.kill()
        assert "Traceback" not in process.stderr.read()


def open_connection(port, data):
    connection = socket.create_connection(("127.0.0.1", port), timeout=15)
    connection.sendall(data)
    return connection


def read_response(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def assert_stalled_requests_time_out(port, post_path):
    idle_connection = open_connection(port, b"")
    partial_requests = [b"GET / HTTP/1.1\r\nHo", POST_HEAD % (post_path, 100) + b"["]
    for connection in [open_connection(port, request) for request in partial_requests]:
        with connection:
            status_code, body = read_response(connection)
            assert (status_code, body["status"], connection.recv(1)) == (408, "error", b"")
    with idle_connection:
        assert idle_connection.recv(1) == b""


def test_serve_closes_stalled_connections(drinks_path):
    with Server("serve", drinks_path, "--client-timeout", TIMEOUT_SECONDS) as server:
        assert_stalled_requests_time_out(server.port, b"/place")


def test_review_closes_stalled_connections_and_prints_valid_url(drinks_path, write_file):
    options = ["--client-timeout", TIMEOUT_SECONDS, "--token", "a+b/c=&#%é"]
    with Server("review", drinks_path, write_file("terms.txt", "rum"), *options) as server:
        [url_token] = parse_qs(urlsplit(server.url).query)["token"]
        headers = {"Authorization": f"Bearer {url_token}"}
        assert server.http.get(server.url).is_success
        assert server.http.get("/api/review", headers=headers).is_success
        response = server.http.get("/page/main.js", headers={"Range": "bytes=99999999-"})
        assert (response.status_code, response.json()["status"]) == (416, "error")
        assert_stalled_requests_time_out(server.port, f"/api/save?token={url_token}".encode())


def test_second_request_on_connection_times_out(port):
    with open_connection(port, POST_HEAD % (b"/count", 2) + b"[]") as connection:
        assert read_response(connection) == (200, 0)
        connection.sendall(b"GET /")
        assert read_response(connection)[0] == 408


def test_single_bytes_do_not_reset_timeout(port):
    with open_connection(port, b"GET /") as connection, pytest.raises(ConnectionError):
        for _ in range(100):
            connection.sendall(b"x")
            time.sleep(TIMEOUT_SECONDS / 10)


def test_unread_response_is_aborted(port):
    with open_connection(port, GET_REQUEST % b"/large") as connection:
        assert connection.recv(1)
        # Writing to an aborted connection fails. These few bytes do not count as progress.
        with pytest.raises(ConnectionError):
            for _ in range(600):
                connection.sendall(b" ")
                time.sleep(0.1)


def test_slow_handlers_uploads_and_downloads_complete(port):
    step_count, step_seconds = 25, TIMEOUT_SECONDS / 10

    def call_slow_handler():
        with open_connection(port, GET_REQUEST % b"/slow") as connection:
            assert read_response(connection) == (200, None)

    def upload_slowly():
        with open_connection(port, POST_HEAD % (b"/count", step_count * 2000 + 3)) as connection:
            for chunk in [b"[", *[b"1," * 1000] * step_count, b"1]"]:
                connection.sendall(chunk)
                time.sleep(step_seconds)
            assert read_response(connection) == (200, step_count * 1000 + 1)

    def download_slowly():
        with open_connection(port, GET_REQUEST % b"/large") as connection:
            response, chunk_size = HTTPResponse(connection), LARGE_BYTE_COUNT // step_count
            response.begin()
            for _ in range(step_count):
                assert len(response.read(chunk_size)) == chunk_size
                time.sleep(step_seconds)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda client: client(), [call_slow_handler, upload_slowly, download_slowly]))


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"not HTTP\r\n\r\n",
        b"POST /count HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    ],
)
def test_invalid_http_returns_json_error(port, request_bytes):
    with open_connection(port, request_bytes) as connection:
        status_code, body = read_response(connection)
    assert (status_code, body["status"]) == (400, "error")

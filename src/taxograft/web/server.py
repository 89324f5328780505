"""Bind a socket, and serve an ASGI application on it until interrupted."""

import gc
import os
import socket
from collections.abc import Callable
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from taxograft.errors import TaxograftError
from taxograft.web.connections import create_protocol_class
from taxograft.web.error_responses import JsonErrorMiddleware
from taxograft.web.guards import AccessPolicy

# This includes the request line, which holds a whole batch in a GET request to /reconcile.
MAX_HEADER_BYTES = 1_000_000


class HttpServer:
    """Binds the port on construction, so that a port in use is reported before the model loads."""

    def __init__(
        self, access_policy: AccessPolicy, port: int, client_timeout_seconds: float
    ) -> None:
        self.access_policy, self._client_timeout_seconds = access_policy, client_timeout_seconds
        family = socket.AF_INET6 if ":" in access_policy.host else socket.AF_INET
        # asyncio disables Nagle's algorithm (a 40 ms delay) only if the protocol is explicit.
        self._socket = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        # On Windows, SO_REUSEADDR would let two servers share the port.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
        self._port = port
        self._run_socket_operation(lambda: self._socket.bind((access_policy.host, port)))

    def get_url(self, path: str = "/", *, include_token: bool = False) -> str:
        host, port = self._socket.getsockname()[:2]
        if ip_address(host).is_unspecified:
            host = "localhost"
        query = (
            f"?token={self.access_policy.url_token}"
            if include_token and self.access_policy.token
            else ""
        )
        return f"http://{f'[{host}]' if ':' in host else host}:{port}{path}{query}"

    def serve_forever(self, app: ASGIApp, on_ready: Callable[[], None]) -> None:
        # The loaded objects are permanent, and scanning them for garbage would stall requests.
        gc.freeze()
        self._run_socket_operation(self._socket.listen)
        on_ready()
        config = uvicorn.Config(
            JsonErrorMiddleware(app),
            http=create_protocol_class(self._client_timeout_seconds),
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            lifespan="off",
            ws="none",
            log_level="error",  # An access log would contain the token and the terms.
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        # The BLAS limit is process-wide, so one request must not reset it while another is running.
        with threadpool_limits(1, "blas"):
            uvicorn.Server(config).run([self._socket])

    def _run_socket_operation(self, operation: Callable[[], None]) -> None:
        try:
            operation()
        except (OSError, TypeError) as error:  # TypeError means an unencodable host name.
            self._socket.close()
            reason = getattr(error, "strerror", error)
            raise TaxograftError(
                f"Cannot listen on {self.access_policy.host}, port {self._port} ({reason}). "
                "Give another --port or --host."
            ) from error

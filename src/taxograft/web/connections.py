"""HTTP/1.1 connections that time out when the client stalls. Uvicorn has no such timeout."""

import asyncio
from http import HTTPStatus

from uvicorn.protocols.http.h11_impl import H11Protocol

from taxograft.web.application import create_error_response

# A request that arrives slower than this many bytes per timeout counts as stalled.
MIN_PROGRESS_BYTES = 1000
_CHECKS_PER_TIMEOUT = 20


def create_protocol_class(timeout_seconds: float) -> type[asyncio.Protocol]:
    """Return the class for uvicorn's `http` setting, which takes no constructor arguments."""
    return type("TimeoutProtocol", (_TimeoutProtocol,), {"timeout_seconds": timeout_seconds})


class _TimeoutProtocol(H11Protocol):
    """Only time spent waiting for the client counts, so a slow handler is never interrupted."""

    timeout_seconds: float

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._received_byte_count = 0
        self._progress: object = None
        self._progress_time = self.loop.time()
        self._check_progress()

    def connection_lost(self, exc: Exception | None) -> None:
        self._check_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received_byte_count += len(data)
        super().data_received(data)

    def send_400_response(self, msg: str) -> None:
        self._write_error(400, "The request is not valid HTTP, or its headers are too long.")
        self.transport.close()

    def _check_progress(self) -> None:
        unsent_byte_count = self.transport.get_write_buffer_size()
        is_waiting = unsent_byte_count > 0 or self._is_waiting_for_request()
        received_block_count = self._received_byte_count // MIN_PROGRESS_BYTES
        progress = self.cycle, is_waiting, received_block_count, unsent_byte_count
        if not is_waiting or progress != self._progress:
            self._progress, self._progress_time = progress, self.loop.time()
        elif self.loop.time() - self._progress_time >= self.timeout_seconds:
            if self._received_byte_count and not unsent_byte_count:
                message = f"The request stalled for {self.timeout_seconds:g} seconds."
                self._write_error(408, message)
            # close() would wait for the client to read the unsent bytes.
            self.transport.abort()
            return
        interval = self.timeout_seconds / _CHECKS_PER_TIMEOUT
        self._check_timer = self.loop.call_later(interval, self._check_progress)

    def _is_waiting_for_request(self) -> bool:
        if self.cycle is None or self.cycle.response_complete:
            return True
        return self.cycle.more_body and not self.flow.read_paused

    def _write_error(self, status_code: int, message: str) -> None:
        """Write a final response, unless the current request already has one."""
        cycle = self.cycle
        if cycle and cycle.response_started and (cycle.more_body or not cycle.response_complete):
            return
        body = create_error_response(status_code, message).body
        head = (
            f"HTTP/1.1 {status_code} {HTTPStatus(status_code).phrase}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        if cycle:
            cycle.disconnected = True  # Discards what the handler sends from now on.

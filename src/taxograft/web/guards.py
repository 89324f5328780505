"""Access control: the host, origin and token checks that run before a request's body is read."""

import hashlib
import re
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import quote, unquote_plus

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taxograft.errors import TaxograftError
from taxograft.web.application import create_error_response

_HOST_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.A)


@dataclass(frozen=True)
class AccessPolicy:
    host: str = "127.0.0.1"
    """The address to listen on."""
    token: str = ""
    allowed_hosts: Sequence[str] = ()
    """Additional host names to accept in the Host header."""

    def __post_init__(self) -> None:
        if not self.token and not is_loopback(self.host):
            raise TaxograftError(
                f"Other machines can reach {self.host or 'every address'}, so it needs a token. "
                "Set TAXOGRAFT_TOKEN or give --token, with a long random secret."
            )
        if not self.token.isprintable() or self.token != self.token.strip():
            raise TaxograftError(
                "The token has a control character, or a space at its start or end, "
                "which an HTTP header cannot carry."
            )

    @property
    def url_token(self) -> str:
        """The token, or an equivalent digest if the token would need percent-encoding.

        OpenRefine passes preview URLs through `encodeURI`, which encodes each % again.
        """
        if quote(self.token, safe="") == self.token:
            return self.token
        return hashlib.sha256(f"taxograft URL token {self.token}".encode()).hexdigest()

    def is_host_allowed(self, host_header: str) -> bool:
        """Check the Host header, to prevent DNS rebinding. An IP address cannot be rebound."""
        if not (match := _HOST_PATTERN.fullmatch(host_header.lower())):
            return False
        name = match[1] or match[2]
        if is_loopback(name) or name in map(str.lower, (self.host, *self.allowed_hosts)):
            return True
        return not is_loopback(self.host) and (
            _is_ip_address(name) or name == socket.gethostname().lower()
        )

    def is_authorized(self, request: Request) -> bool:
        """Return whether `request` carries the token, or no token is required."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            provided_token = bearer.encode("latin-1")  # The header's original bytes.
        else:
            provided_token = request.query_params.get("token", "").encode()
        # The last form is what arrives when the token is pasted into a URL unencoded.
        accepted_tokens = self.token, self.url_token, unquote_plus(self.token)
        return not self.token or any(
            secrets.compare_digest(provided_token, token.encode()) for token in accepted_tokens
        )


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or (_is_ip_address(host) and ip_address(host).is_loopback)


def _is_ip_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


class AccessMiddleware:
    """Rejects requests with an unknown Host header, a foreign origin or no valid token.

    Pages from `origins` may call and frame the paths under `cors_prefix`. The paths under
    `public_prefix` serve no user data and need no token.
    """

    def __init__(
        self,
        app: ASGIApp,
        access_policy: AccessPolicy,
        *,
        cors_prefix: str = "",
        origins: Sequence[str] = (),
        public_prefix: str = "",
    ) -> None:
        self._app, self._access_policy, self._origins = app, access_policy, origins
        self._cors_prefix, self._public_prefix = cors_prefix, public_prefix
        # CORS wraps the token check: a preflight has no token, and a page must be able to read 401.
        self._cors_middleware = CORSMiddleware(
            self._dispatch_if_authorized,
            self._origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Requested-With"],
            allow_private_network=True,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, allows_cors = Request(scope), _has_path_prefix(scope, self._cors_prefix)
        origins = self._origins if allows_cors else []

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_build_security_headers(origins))
            await send(message)

        handler = self._cors_middleware if allows_cors else self._dispatch_if_authorized
        error_response = self._check_host_and_origin(request, origins)
        await (error_response or handler)(scope, receive, send_with_security_headers)

    def _check_host_and_origin(self, request: Request, origins: Sequence[str]) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._access_policy.is_host_allowed(host):
            return create_error_response(
                400, "The Host header is not an allowed name. See --allow-host."
            )
        if origin is None:
            # A <script> or <img> request has no Origin header.
            is_cross_origin = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_cross_origin &= request.headers.get("sec-fetch-mode") != "navigate"
        else:
            is_cross_origin = origin not in (f"http://{host}", f"https://{host}", *origins)
        if is_cross_origin:
            return create_error_response(403, "Cross-origin requests to this path are not allowed.")
        return None

    async def _dispatch_if_authorized(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = _has_path_prefix(scope, self._public_prefix)
        if is_public or self._access_policy.is_authorized(Request(scope)):
            await self._app(scope, receive, send)
            return
        response = create_error_response(
            401, "Send the token as Authorization: Bearer TOKEN or ?token=TOKEN."
        )
        response.headers["WWW-Authenticate"] = "Bearer"
        await response(scope, receive, send)


def _has_path_prefix(scope: Scope, prefix: str) -> bool:
    return bool(prefix) and f"{scope['path']}/".startswith(f"{prefix}/")


def parse_origin(text: str) -> str:
    """Return `text` in the form of a browser's Origin header: lower case, no default port."""
    scheme, _, host = text.lower().removesuffix("/").partition("://")
    if scheme not in ("http", "https") or not _HOST_PATTERN.fullmatch(host):
        raise TaxograftError(f"{text!r} is not an origin, such as http://localhost:3334.")
    return f"{scheme}://{host.removesuffix(':80' if scheme == 'http' else ':443')}"


def _build_security_headers(frame_origins: Sequence[str]) -> dict[str, str]:
    frame_ancestors = " ".join(frame_origins) or "'none'"
    return {
        "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
        f"frame-ancestors {frame_ancestors}",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }

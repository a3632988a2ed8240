"""Keeps other sites out. Any page that the user has open can send requests to a port on loopback."""

import re

from flask import Response, abort, request

# Any port, since a forwarded one has another number.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    # No inline script or style, so markup that got into a page could still do nothing.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


def check_request() -> None:
    """A site that points its own name at 127.0.0.1 still sends that name. Browsers send `Origin` with every write."""
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        abort(403, "The dashboard answers only at localhost and 127.0.0.1. From another machine, forward its port.")
    if request.method not in ("GET", "HEAD") and request.headers.get("Origin") != f"http://{host}":
        abort(403, "Only the dashboard's own pages may change a finding. Scripts can use `lpfuzz mark`.")


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response

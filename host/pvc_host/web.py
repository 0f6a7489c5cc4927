"""Serves a local web page safely: Flask behind cheroot, guarded against other sites."""

import ipaddress
import logging
import selectors
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import flask
from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from pvc.errors import PvcError, Refusal

LOOPBACK = "127.0.0.1"
_HELLO_SECONDS = 0.1
_NOT_LOGGED_IN = "The password is wrong, or has been changed. Reload the page to log in."
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Tls:
    """A server's certificate and private key, as PEM files."""

    certificate: Path
    key: Path

    def __post_init__(self) -> None:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise Refusal(
                f"{self.certificate} and {self.key} are not a PEM certificate and its key: {error}"
            ) from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def create_app(
    static: Path,
    *,
    accepts: Callable[[str, str], bool] | None = None,
    max_body_bytes: int = 1_000_000,
) -> flask.Flask:
    """An app with `static/index.html` at `/`, and the folder's other files under `/static/`.

    With `accepts(user, password)`, every request must log in. Without, only this machine is
    served. Pages may hold no inline script or style. A PvcError becomes `{"error": message}`.
    """
    app = flask.Flask(__name__, static_folder=static, static_url_path="/static")
    app.config.update(MAX_CONTENT_LENGTH=max_body_bytes, HAS_LOGIN=accepts is not None)

    @app.before_request
    def guard() -> None:
        request = flask.request
        if accepts is None:
            # Another site can point its own name at 127.0.0.1, but cannot forge this header.
            if not is_loopback(urlsplit(request.host_url).hostname or ""):
                raise Forbidden("this page answers only at 127.0.0.1 or localhost")
        else:
            login = request.authorization
            if login is None or not accepts(login.username or "", login.password or ""):
                challenge = WWWAuthenticate("basic", {"realm": "pvc", "charset": "UTF-8"})
                # A challenge would hold a page's own call behind the browser's login box.
                from_page = login is not None and request.is_json
                raise Unauthorized(
                    _NOT_LOGGED_IN, www_authenticate=None if from_page else challenge
                )
        if request.origin and request.origin.partition("://")[2] != request.host:
            raise Forbidden("requests from other sites are refused")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(PvcError)
    def refuse(error: PvcError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> flask.Response:
        if flask.request.accept_mimetypes.best == "text/html":  # a person opened this address
            return flask.make_response(error.get_response())
        response = flask.make_response({"error": error.description}, error.code)
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
        return response

    @app.get("/")
    def index() -> flask.Response:
        return app.send_static_file("index.html")

    return app


class _Server(wsgi.Server):
    @staticmethod
    def bind_socket(socket_: socket.socket, bind_addr: Any) -> socket.socket:
        # cheroot leaves this out for port 0, so that port stays taken for a minute afterwards.
        if sys.platform != "win32":
            socket_.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        socket_.bind(bind_addr)
        return socket_

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # cheroot would print whenever a browser doubts the certificate, or leaves in mid-answer.
        level = logging.DEBUG if isinstance(sys.exception(), OSError) else level
        logging.getLogger(__name__).log(level, msg, exc_info=traceback)


class _TlsAdapter(BuiltinSSLAdapter):
    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, Any]]:
        """cheroot shakes hands in its one accepting thread, which a silent client would block."""
        with selectors.DefaultSelector() as selector:
            selector.register(sock, selectors.EVENT_READ)
            if selector.select(_HELLO_SECONDS):
                return super().wrap(sock)  # type: ignore[no-any-return, no-untyped-call]
        later = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return later, {"wsgi.url_scheme": "https"}


@contextmanager
def serving(
    app: flask.Flask, host: str = LOOPBACK, port: int = 0, tls: Tls | None = None
) -> Iterator[str]:
    """Serve in the background, and yield the page's URL. Port 0 takes any free port."""
    if not is_loopback(host) and not app.config["HAS_LOGIN"]:
        raise Refusal(f"a page with no login is served on {LOOPBACK} only, not on {host}")
    server = _Server((host, port), app, numthreads=4, request_queue_size=64)
    server.max_request_header_size = 32_768
    if tls:
        server.ssl_adapter = _TlsAdapter(str(tls.certificate), str(tls.key))
    try:
        server.prepare()
    except OSError as error:
        raise Refusal(f"cannot serve on port {port}: {error}. Choose another port") from error
    thread = threading.Thread(target=server.serve, name="web", daemon=True)
    thread.start()
    try:
        yield f"{'https' if tls else 'http'}://{host}:{server.bind_addr[1]}/"
    finally:
        server.stop()
        thread.join()

"""Opens the socket for `serve` and `guard`, and checks the Host and Origin of their requests."""

import ipaddress
import os
import re
import socket
from collections.abc import Collection, Mapping

from tokenwheel.errors import InputError
from tokenwheel.settings import require_whole

LOOPBACK = "127.0.0.1"
HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
ORIGIN = re.compile(r"[a-z][a-z+.-]*://" + HOST.pattern)


def listen(host: str, port: int) -> socket.socket:
    """Returns a listening socket. Call it before any slow work, so a busy port is found at once."""
    require_whole("port", port, 0, 65_535)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such address"
        raise InputError(
            f"Cannot listen on {host} port {port} ({cause}). Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


class Callers:
    """The Host and Origin headers that a server accepts.

    Checking them stops other websites from calling the server through the user's browser, whether
    by a cross-origin request or by DNS rebinding.
    """

    def __init__(
        self, host: str = LOOPBACK, other_names: Collection[str] = (), origins: Collection[str] = ()
    ) -> None:
        self.origins = [_checked_origin(origin) for origin in origins]
        self.shared = not is_loopback(host)
        own = [host, socket.gethostname(), f"{socket.gethostname()}.local"] if self.shared else []
        self.names = {name.lower() for name in (*own, *other_names)}

    def refusal(self, headers: Mapping[str, str]) -> str | None:
        """Returns an error message if the request's Host or Origin is not allowed, or else None."""
        host = headers.get("host", "").lower()
        name = (found["six"] or found["name"]) if (found := HOST.fullmatch(host)) else ""
        if not (is_loopback(name) or name in self.names or (self.shared and _address(name))):
            return f"Host {host!r} is not this server. If it is, start it with --allow-host."
        origin = headers.get("origin", f"http://{host}").lower()
        if origin in (f"http://{host}", f"https://{host}", *self.origins) or "*" in self.origins:
            return None
        return "Pages of other sites may not call this server, unless --allow-origin names them."


def _checked_origin(typed: str) -> str:
    """Validates a value of --allow-origin, and returns it as a browser would send it."""
    origin = typed.lower().removesuffix("/")
    if origin != "*" and not ORIGIN.fullmatch(origin):
        raise InputError(
            f"--allow-origin cannot be {typed!r}. Give an address such as http://localhost:3000."
        )
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")

from typing import Annotated
from urllib.parse import urlsplit

from tokenwheel.cli.options import AllowHost, AllowOrigin, Host, option
from tokenwheel.errors import InputError


def guard(
    upstream: Annotated[
        str, option("Send requests on to this server, such as http://localhost:11434.", "URL")
    ],
    port: Annotated[
        int, option("Listen on this port. 0 takes any free one. Default: 8100.", "N")
    ] = 8100,
    engine: Annotated[
        str | None,
        option(
            "Name the upstream's engine, such as llama.cpp or vllm. Default: ask the upstream.",
            "ENGINE",
        ),
    ] = None,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    allow_origin: AllowOrigin = None,
) -> None:
    """Stand in front of a server, and rewind the answers that loop.

    Give a client the guard's address in place of the server's. An answer that does not repeat
    itself arrives unchanged, and so do most that repeat with good reason.

    \b
    Examples:
      tokenwheel guard --upstream http://localhost:11434
      tokenwheel guard --upstream http://localhost:8080 --port 8081
    """
    from tokenwheel.comparison.backends.endpoint import base_url
    from tokenwheel.comparison.backends.engines import checked_engine
    from tokenwheel.guard.server import Guard, running
    from tokenwheel.listening import Callers, address_of, is_loopback, listen
    from tokenwheel.views.meter import Meter

    api = base_url(upstream, "upstream", "The guard passes on each client's own key.")
    if is_loopback(urlsplit(api).hostname or "") and urlsplit(api).port == port:
        raise InputError(
            f"The guard and its upstream cannot share port {port}. Give another --port."
        )
    callers = Callers(host, allow_host or (), allow_origin or ())
    server = Guard(api, checked_engine(engine), callers)
    with listen(host, port) as listener, running(server, listener) as thread:
        address = address_of(listener).removesuffix("/")
        Meter().notice(
            f"Guarding {api.removesuffix('/v1')}. Give OpenAI's clients {address}/v1, and "
            f"Ollama's {address}. Ctrl-C stops."
        )
        if callers.shared:
            Meter().notice("Anyone who can reach this machine can now reach the upstream.")
        while thread.is_alive():
            thread.join(timeout=1)  # On Windows, Ctrl-C cannot interrupt an endless wait.

from typing import Annotated
from urllib.parse import urlsplit

from tokenwheel.cli.options import AllowHost, AllowOrigin, Host, option
from tokenwheel.errors import InputError


def guard(
    upstream: Annotated[str, option("Forward requests to the server at this address.", "URL")],
    port: Annotated[
        int, option("Listen on this port. Give 0 for any free port. Default: 8100.", "N")
    ] = 8100,
    engine: Annotated[
        str | None,
        option(
            "Say which program the upstream server runs, such as llama.cpp or vllm. Default: the "
            "guard detects it.",
            "ENGINE",
        ),
    ] = None,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    allow_origin: AllowOrigin = None,
) -> None:
    """Run a proxy that rewinds a server's answers when they loop.

    Point your OpenAI or Ollama client at the guard instead of the server. When an answer starts to
    loop, the guard drops the repeats and has the server continue with a penalty. An answer that
    does not repeat itself arrives unchanged, and so do most that repeat with good reason, such as
    tables and code.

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

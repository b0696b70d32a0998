import logging
from typing import Annotated

from tokenwheel.cli.options import AllowHost, AllowOrigin, Device, Host, ModelName, option
from tokenwheel.errors import needs_extra


def serve(
    model: ModelName,
    port: Annotated[
        int, option("Listen on this port. 0 takes any free one. Default: 8000.", "N")
    ] = 8000,
    host: Host = "127.0.0.1",
    allow_host: AllowHost = None,
    allow_origin: AllowOrigin = None,
    device: Device = None,
) -> None:
    """Show the wheel in a browser, and serve OpenAI's API.

    \b
    Examples:
      tokenwheel serve storyteller
      tokenwheel serve runs/story --port 8001
    """
    from tokenwheel.api import loading
    from tokenwheel.listening import Callers, address_of, listen
    from tokenwheel.views.meter import Meter

    with needs_extra("serve", "Serving"):
        from tokenwheel.web import server

    callers = Callers(host, allow_host or (), allow_origin or ())
    with listen(host, port) as listener:
        loaded = loading.load(model, device=device)
        app = server.create_app(loaded, callers, one_thread=device == "mps")
        address = address_of(listener)
        Meter().notice(f"Open {address} in a browser. The API is at {address}v1. Ctrl-C stops.")
        if callers.shared:
            Meter().notice(
                "Anyone who can reach this machine can use the model: there is no password."
            )
        running = server.configured(app)
        # uvicorn reports each request that Ctrl-C cuts short as an error.
        logging.getLogger("uvicorn.error").addFilter(lambda _: not running.should_exit)
        running.run([listener])

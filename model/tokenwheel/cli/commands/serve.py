import logging
from typing import Annotated

from tokenwheel.cli.options import Device, ModelName, option
from tokenwheel.errors import needs_extra


def serve(
    model: ModelName,
    port: Annotated[
        int, option("Listen on this port. 0 takes any free one. Default: 8000.", "N")
    ] = 8000,
    host: Annotated[
        str,
        option(
            "Listen on this address. 0.0.0.0 lets other machines in. Default: 127.0.0.1.", "ADDRESS"
        ),
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option("Also answer requests that call this machine NAME.", "NAME")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, option("Let the pages of this site call the API.", "URL")
    ] = None,
    device: Device = None,
) -> None:
    """Show the wheel in a browser, and serve OpenAI's API.

    \b
    Examples:
      tokenwheel serve storyteller
      tokenwheel serve runs/story --port 8001
    """
    from tokenwheel.api import loading
    from tokenwheel.views.meter import Meter

    with needs_extra("serve", "Serving"):
        from tokenwheel.web import guard, server

    origins = [guard.checked_origin(origin) for origin in allow_origin or ()]
    with server.listen(host, port) as listener:
        loaded = loading.load(model, device=device)
        app = server.create_app(loaded, host, allow_host or [], origins, one_thread=device == "mps")
        address = server.address_of(listener)
        Meter().notice(f"Open {address} in a browser. The API is at {address}v1. Ctrl-C stops.")
        if not guard.is_loopback(host):
            Meter().notice(
                "Anyone who can reach this machine can use the model: there is no password."
            )
        running = server.configured(app)
        # uvicorn reports each request that Ctrl-C cuts short as an error.
        logging.getLogger("uvicorn.error").addFilter(lambda _: not running.should_exit)
        running.run([listener])

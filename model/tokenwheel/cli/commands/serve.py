import logging
from typing import Annotated

from tokenwheel.cli.options import Device, ModelName, option
from tokenwheel.errors import needs_extra


def serve(
    model: ModelName,
    port: Annotated[int, option("Default: 8000; 0 takes any free one.", "N")] = 8000,
    host: Annotated[
        str, option("Default: this machine only; 0.0.0.0 lets others in.", "ADDRESS")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option("Another name for this machine.", "NAME")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, option("A site whose pages may call the API.", "URL")
    ] = None,
    device: Device = None,
) -> None:
    """Watch the wheel in a browser; serve OpenAI's API."""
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

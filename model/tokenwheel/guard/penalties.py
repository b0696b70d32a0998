"""Sets the penalties and the token limit of a request that is sent again after a loop."""

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.comparison.backends.engines import ENGINES, Engine
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.decoding.rewind.policy import PENALTIES

LENGTH_FIELDS = "max_tokens", "max_completion_tokens", "n_predict", "num_predict"
SHORTEST_WINDOW = 64  # A penalty looks back over at least this many tokens.
# These two have a value for each retry, as PENALTIES has. The frequency penalty is for engines that
# have neither DRY nor a repetition penalty. The temperature is for those that may ignore every
# penalty, as Ollama 0.24 does for the models on its newer runner.
FREQUENCY_PENALTIES = 0.4, 0.8, 1.2, 1.6
TEMPERATURES = None, 0.7, 0.9, 1.1


def penalised(
    engine: Engine, target: str, request: Body, rewinds: int, kept_tokens: int
) -> Body | None:
    """Returns a copy of `request` with the penalties to use after `rewinds` earlier retries.

    The token limit is lowered by `kept_tokens`, and the result is None if that leaves no tokens.
    """
    has_options = target.startswith("/api/")  # Ollama's own routes nest their settings.
    settings = dict(request.get("options") or {}) if has_options else dict(request)
    for name in LENGTH_FIELDS:
        if isinstance(limit := settings.get(name), int) and limit > 0:
            if limit <= kept_tokens:
                return None
            settings[name] = limit - kept_tokens
    if engine == "ollama" and not has_options:  # Its OpenAI routes take only OpenAI's settings.
        engine = "openai"
    for name, value in _penalty_fields(engine, rewinds, kept_tokens).items():
        given = settings.get(name)
        settings[name] = max(value, given) if isinstance(given, int | float) else value
    # If a request lists samplers, llama.cpp runs only those.
    if isinstance(samplers := settings.get("samplers"), list):
        settings["samplers"] = list(dict.fromkeys(["penalties", "dry", *samplers]))
    return request | {"options": settings} if has_options else settings


def _penalty_fields(engine: Engine, rewinds: int, kept_tokens: int) -> Body:
    dialect = ENGINES[engine]
    values: Body = {
        name: value for name, value in PENALTIES[rewinds].items() if name in dialect.takes
    }
    values = values or {"frequency_penalty": FREQUENCY_PENALTIES[rewinds]}
    if dialect.may_ignore_penalties and (temperature := TEMPERATURES[rewinds]):
        values["temperature"] = temperature
    sampling = ServerDefaults(**values)
    fields = dialect.translate(sampling)
    for name, value in dialect.fields(sampling).items():
        # The penalties look back only over the kept text, so the model can still copy its prompt.
        # Only llama.cpp and Ollama have such a window. In other engines the prompt counts too.
        if name.endswith("_last_n"):
            fields[name] = max(SHORTEST_WINDOW, kept_tokens)
        elif name == "dry_sequence_breakers":
            fields[name] = value
    return fields

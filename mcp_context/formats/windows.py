"""Where a server's description of a model states its context window."""

from typing import Any

# What is loaded or served comes before what the model could do. llama.cpp's `n_ctx_train` is only the latter.
_FIELDS = (
    "max_model_len",
    "n_ctx",
    "max_input_tokens",
    "inputTokenLimit",
    "input_token_limit",
    "context_length",
    "context_window",
    "max_context_length",
)
_LOADED = ("loaded_instances", "config", "default_generation_settings")
_DESCRIBED = ("top_provider", "model_info", "meta")


def window_in(card: Any) -> int | None:
    if isinstance(card, list):
        return min(filter(None, map(window_in, card)), default=None)
    if not isinstance(card, dict):
        return None
    # Ollama prefixes the field with the architecture.
    own = [card.get(name) for name in _FIELDS] + [v for k, v in card.items() if str(k).endswith(".context_length")]
    found = [
        *(window_in(card.get(name)) for name in _LOADED),
        *(int(value) for value in own if isinstance(value, int | str) and _is_size(value)),
        *(window_in(card.get(name)) for name in _DESCRIBED),
    ]
    return next(filter(None, found), None)


def _is_size(value: int | str) -> bool:
    return (
        0 < value < 10**12 if type(value) is int else isinstance(value, str) and value.isdecimal() and len(value) < 12
    )

"""A model's context window from the provider's `/models`, through the host's own OpenAI or Anthropic client."""

import logging
from functools import partial
from typing import Any

from mcp_context.client.plain import plain
from mcp_context.client.steps import Step, Steps
from mcp_context.formats.windows import window_in

logger = logging.getLogger(__name__)


class Windows:
    """Remembers each answer, even one that states no window. A failure is asked again next time."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._known: dict[tuple[str, str], int | None] = {}

    def discover(self, provider: Any, model: str) -> Steps[int | None]:
        key = (str(provider.base_url), model)
        if key not in self._known:
            models = provider.with_options(timeout=self._timeout, max_retries=0).models
            try:
                self._known[key] = window_in((yield from _card(models, model)))
            except Exception as error:
                logger.warning("Could not read the context window of %s from /models: %r", model, error)
        return self._known.get(key)


def _card(models: Any, model: str) -> Steps[Any]:
    """vLLM has only the list, and Anthropic resolves an alias only when asked for it by name."""
    try:
        page = yield Step(models.list)
        for card in page.data:
            if card.id == model:
                return plain(card)
        return plain((yield Step(partial(models.retrieve, model))))
    except Exception as error:
        if getattr(error, "status_code", None) not in (404, 405):
            raise
        return None

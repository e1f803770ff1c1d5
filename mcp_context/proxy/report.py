"""What the user should hear of a run. While a host has the screen, it waits for the end."""

from collections import Counter
from collections.abc import Callable

from mcp_context.display import counted
from mcp_context.errors import ContextError

LATE = "The store was too slow."
NOT_OFFERED = "The model was not offered read_history, so nothing was taken out."


class Report:
    def __init__(self, at_first: Callable[[str], None] = lambda _: None) -> None:
        self.requests = 0
        self.conversations: set[str] = set()
        self._troubles = Counter[str]()
        self._at_first = at_first

    def note(self, trouble: str) -> None:
        self._troubles[trouble] += 1
        if self._troubles[trouble] == 1:
            self._at_first(trouble)

    def note_fallback(self, error: BaseException | None) -> None:
        """None stands for a deadline that passed."""
        self.note(f"{cause_of(error) if error else LATE} The request went out with the folds made before.")

    def troubles(self) -> list[str]:
        return [f"{trouble} ({counted(times, 'request')})" for trouble, times in self._troubles.items()]


def cause_of(error: BaseException) -> str:
    """Only the text of our own errors is sure to quote no key."""
    return str(error) if isinstance(error, ContextError) else f"An internal error ({type(error).__name__})."

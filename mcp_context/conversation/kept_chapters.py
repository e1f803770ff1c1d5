"""Putting rounds back on the branch, for a host that kept our reply and so has only the chapter that lists them."""

from dataclasses import replace
from itertools import pairwise

from mcp_context.conversation.branch import Entry, Result
from mcp_context.conversation.catalogue import Catalogue
from mcp_context.conversation.decisions import Chapter
from mcp_context.conversation.draft import Draft
from mcp_context.conversation.facts import MessageFacts
from mcp_context.conversation.intake import Incoming


def before_any_chapter(draft: Draft, position: int) -> int:
    """`position`, or the start of a chapter that would reach past it. It need not apply to the last array."""
    for first, length in draft.decisions.longest_chapter_from.items():
        if (entry := draft.branch.entry_of.get(first)) and entry.position < position < entry.position + length:
            position = entry.position
    return position


class KeptChapters:
    """Follows one array as it is put on the branch."""

    def __init__(self, draft: Draft, catalogue: Catalogue) -> None:
        self._draft = draft
        self._catalogue = catalogue
        self._after_message: dict[MessageFacts, MessageFacts] = {}
        """The messages that are left out, each by the one before it."""
        self._after_step: dict[MessageFacts, MessageFacts] = {}
        """Those that follow results, by the model's message before the results."""
        self._converted: list[tuple[Result, Chapter]] = []
        """Chapters in the latest round that were written while the array had another format."""

    def note(self, entry: Entry) -> None:
        for result in entry.results:
            if not isinstance(sent_back := result.sent_back, Chapter):
                continue
            alike = (
                each for each in self._draft.decisions.chapters.get(result.facts, ()) if each.text == sent_back.text
            )
            chapter = next((each for each in alike if each.covered[0] is entry.facts), sent_back)
            if chapter.covered[0].original.format is not entry.facts.original.format:
                self._converted.append((result, chapter))
                continue
            step = result.call.entry.facts if result.call else None
            for before, facts in pairwise((entry.facts, *chapter.covered[1:])):
                step = before if before.original.reading.role == "model" else step
                if facts in chapter.leaving:
                    self._after_message[before] = facts
                    if step and before.results:
                        self._after_step[step] = facts

    def put_back(self, placed: Incoming, following: Incoming | None) -> None:
        """What is left out between these two messages of the array."""
        entries, formats = self._draft.branch.entries, placed.possible_formats
        if self._converted and not (following and following.parsed.reading.slots):
            self._write_converted_again(formats)
        facts = self._after_message.pop(entries[-1].facts, None)
        # A result may have been edited. If the array ends there, it is a retry, which those rounds did not follow.
        if not facts and self._after_step and following and following.parsed.reading.role == "model":
            step = next(entry for entry in reversed(entries) if not entry.results or entry.position == 0)
            facts = self._after_step.pop(step.facts, None)
        while facts and self._catalogue.is_spare(facts):
            self._catalogue.place_original(facts, formats)
            facts = self._after_message.pop(facts, None)

    def _write_converted_again(self, formats: frozenset[str]) -> None:
        """The messages that stayed are all new to us, so the rounds go right after the anchor's."""
        for anchor, chapter in self._converted:
            leaving = [each for each in chapter.covered if each in chapter.leaving and self._catalogue.is_spare(each)]
            for facts in leaving:
                self._catalogue.place_original(facts, formats)
            covered = tuple(entry.facts for entry in self._draft.branch.entries[anchor.entry.position :])
            if not any(each.covered == covered for each in self._draft.decisions.chapters.get(anchor.facts, ())):
                self._draft.replace(anchor.facts, replace(chapter, covered=covered, leaving=frozenset(leaving)))
        self._converted.clear()

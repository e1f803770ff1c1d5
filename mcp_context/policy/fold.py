"""`fold_history`: results older than the last rounds become placeholders."""

from collections.abc import Mapping
from typing import Any

from mcp_context.conversation.draft import Draft
from mcp_context.conversation.layout import SMALLEST_FOLD
from mcp_context.policy import cards, notes, plans, timing

UNSAFE_EDITS = (
    "Old results stay as they are while a tool loop with Claude's signed thinking is open, because the model is not "
    "known. Naming it in `model` allows more."
)


def fold(draft: Draft, keep_rounds: int, options: Mapping[str, Any]) -> dict[str, Any]:
    if not keep_rounds:
        draft.say("Folding is off (keep_rounds=0).")
    elif draft.branch.rounds <= keep_rounds:
        draft.say(
            f"Nothing to fold: all {draft.branch.rounds} rounds are among the last {keep_rounds} (`keep_rounds`)."
        )
    elif draft.edits_are_unsafe:
        draft.say(UNSAFE_EDITS)
    else:
        # One fold makes the next cheaper, and a second pass must find nothing left to do.
        while _fold_a_batch(draft, keep_rounds, options):
            pass
    return {}


def _fold_a_batch(draft: Draft, keep_rounds: int, options: Mapping[str, Any]) -> bool:
    now = options["timing"] == "now"
    rounds = notes.old_rounds(draft, keep_rounds, everywhere=now) if options["style"] == "rounds" else []
    in_rounds = {entry for round in rounds for entry in round}
    last_old = draft.branch.rounds - keep_rounds
    results = [
        result
        for result in draft.layout.foldable
        if result.entry.round <= last_old and result.entry not in in_rounds and not draft.is_kept(result)
    ]
    candidates = [(r.entry, cards.likely_gain(draft, r), last_old - r.entry.round + 1) for r in results]
    candidates += ((r[0], notes.likely_gain(draft, r), last_old - r[-1].round + 1) for r in rounds)
    candidates.sort(key=lambda candidate: candidate[0].position)
    quiet = bool(draft.decisions.new.replacements or draft.decisions.new.spans)
    if not candidates:
        if not quiet:
            draft.say(f"Nothing to fold: old results are folded already, kept whole, or under {SMALLEST_FOLD} tokens.")
        return False
    first = 0 if now else timing.first_that_pays(draft, candidates, timing.prices_for(draft, options["cache"]))
    if first is None:
        if not quiet:
            draft.say(
                f"Not folded yet: taking out about {sum(gain for _, gain, _ in candidates)} tokens would cost "
                'more in cache writes than it has saved so far. Pass timing="now" to fold anyway.'
            )
        return False
    start = candidates[first][0].position
    noted = notes.cover_rounds(draft, [round for round in rounds if round[0].position >= start], keep_rounds)
    plan = cards.write_cards(draft, (result for result in results if result.entry.position >= start), keep_rounds)
    plans.carry_out(draft, plan)
    return bool(plan or noted)

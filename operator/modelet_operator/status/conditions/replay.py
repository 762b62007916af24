"""What replay found for the revisions that take traffic. A refusal is in `Stalled`."""

from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions import ConditionValue

_SHOWN = 5


def replayed(serving: Revision | None, canary: Revision | None) -> ConditionValue | None:
    """The verdict on each model's highest version, with those that had no records first."""
    found = [
        (bool(verdicts[-1].requests), prefix + verdicts[-1].in_words(name))
        for prefix, revision in (("", serving), ("Canary: ", canary))
        if revision
        for name, verdicts in revision.record.replay.items()
        if verdicts
    ]
    if not found:
        return None
    found.sort(key=lambda each: each[0])
    more = f" {len(found) - _SHOWN} more passed." * (len(found) > _SHOWN)
    message = " ".join(words for _, words in found[:_SHOWN]) + more
    if found[0][0]:
        return ConditionValue(True, "Agreed", message)
    return ConditionValue(
        True, "NoRecords", f"{message} If there should be some, check replay.uri."
    )

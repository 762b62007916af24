"""Whether the pods that callers reach protect them as the spec asks. They may be older than it."""

from collections.abc import Iterable

from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.settings import has_tls, tokens_secret
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions import ConditionValue


def answering(plan: Plan, canary: Plan, *, is_stopped: bool) -> list[Revision]:
    """Those with a ready pod, or a stopping one that still has its callers' connections, and the
    one that would start a pod for a request."""
    starts = None if is_stopped else plan.serving
    return [
        each
        for each in (*plan.revisions.values(), *canary.revisions.values())
        if each.ready or (each.draining and each.record.promotion) or each is starts
    ]


def unprotected(spec: Manifest, revisions: Iterable[Revision]) -> str:
    """Sentences, or nothing. `spec` is the resource's, which may be at fault elsewhere."""
    secret = spec.get("auth", {}).get("bearerTokens", {}).get("secretName")
    gaps: dict[str, str] = {}
    for revision in revisions:
        template, subject = revision.record.template, f"revision {revision.id}"
        if secret and not (present := tokens_secret(template)):
            gaps["auth"] = f"Callers are not being checked yet: {subject} answers anyone."
        elif secret and present != secret:
            gaps.setdefault("auth", f"The tokens of the Secret {present!r} still open {subject}.")
        if "tls" in spec and not has_tls(template):
            gaps["tls"] = f"Calls are not being encrypted yet: {subject} has no TLS."
    return " ".join(gaps[field] for field in sorted(gaps))


def with_gaps(ready: ConditionValue, gaps: str) -> ConditionValue:
    """They come first, where no long cause can push them out of sight."""
    if not gaps:
        return ready
    return ConditionValue(
        False, "RollingOut" if ready.status else ready.reason, f"{gaps} {ready.message}"
    )

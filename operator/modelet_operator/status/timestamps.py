"""Times as Kubernetes writes them."""

from datetime import UTC, datetime


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

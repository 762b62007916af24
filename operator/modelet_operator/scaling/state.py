"""What the autoscaler last decided. It lives in a ConfigMap, so that a restart changes nothing."""

from typing import Self

from pydantic import Field, ValidationError

from modelet_operator.rollout.record import Stored

_KEY = "scale.json"


class Scale(Stored):
    format: int = 1
    replicas: int = Field(ge=0)
    # Why it is that many, and since which Unix time.
    reason: str
    message: str
    since: int
    # Whether requests should go to the activator, beside any ready pods.
    routed: bool = False
    # When an idle service's EndpointSlice was first seen to lead there.
    routed_since: float | None = None
    # When a service that may sleep was first seen to have no ready pod.
    podless_since: int | None = None

    def encode(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(by_alias=True)}

    @classmethod
    def decode(cls, data: dict[str, str]) -> Self | None:
        """None if it is damaged. The Deployments then say how many replicas there are."""
        try:
            return cls.model_validate_json(data.get(_KEY, ""))
        except ValidationError:
            return None

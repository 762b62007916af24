"""What the administrator chose for every service."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PodDefaults:
    """None of this enters a revision's hash, so changing it restarts no model."""

    cpu_image: str
    cuda_image: str
    tensorflow_image: str
    image_pull_policy: str | None = None
    image_pull_secrets: tuple[str, ...] = ()
    gpu_runtime_class: str | None = None

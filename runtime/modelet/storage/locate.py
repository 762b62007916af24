"""Where each kind of URI leaves its files on this machine."""

from pathlib import Path

from modelet.errors import ModelNotFound
from modelet.spec.handoff import mount_point
from modelet.spec.uri import ClaimUri, ConfigMapUri, FileUri, HttpUri, LocalPath, ModelUri


def locate(source: ModelUri, staging: Path, *, in_pod: bool, fetch: bool) -> Path:
    """The local file or folder for `source`.

    What must be copied or downloaded goes into `staging`; without `fetch`, an earlier call has put
    it there.
    """
    staging.mkdir(exist_ok=True)
    match source:
        case LocalPath() | FileUri():
            return Path(source.path)
        case HttpUri():
            target = staging / (source.filename or "model.onnx")
            if fetch:
                from modelet.storage.http import download  # httpx is slow to import.

                download(source, target)
            return target
        case ClaimUri() if in_pod:
            return Path(mount_point(source), source.path)
        case ConfigMapUri() if in_pod:
            if fetch:
                _copy_keys(Path(mount_point(source)), staging)
            return staging / source.path
        case _:
            raise ModelNotFound(
                f"The model is in the volume {source.name!r}, which only a pod can mount. "
                "Pass --model-uri with the path of a local copy."
            )


def _copy_keys(config_map: Path, staging: Path) -> None:
    """The kubelet rewrites a mounted ConfigMap in place, but a pod must keep its model."""
    for key in config_map.iterdir():
        if key.is_file():
            (staging / key.name).write_bytes(key.read_bytes())

"""Where each kind of URI leaves its files on this machine."""

from pathlib import Path

from modelet.errors import ModelNotFound
from modelet.spec.uri import ClaimUri, ConfigMapUri, FileUri, HttpUri, LocalPath, ModelUri


def locate(source: ModelUri, *, staging: Path, mounted: Path | None, fetch: bool) -> Path:
    """The local file or folder for `source`.

    `mounted` is the root of the claim or ConfigMap, which only a pod has. What must be copied or
    downloaded goes into `staging`; without `fetch`, an earlier call has put it there.
    """
    match source:
        case LocalPath() | FileUri():
            return Path(source.path)
        case HttpUri():
            target = staging / (source.filename or "model.onnx")
            if fetch:
                from modelet.storage.http import download  # httpx is slow to import.

                download(source, target)
            return target
        case ClaimUri() if mounted:
            return mounted / source.path
        case ConfigMapUri() if mounted:
            if fetch:
                _copy_keys(mounted, staging)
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

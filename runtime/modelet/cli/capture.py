"""Where a server's captured requests go, and how it logs in there out of users' code's reach."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from modelet.cli.target import Target
from modelet.errors import InvalidSpec, prefixed
from modelet.loading.sources import ModelSource
from modelet.server.settings import CaptureSettings
from modelet.spec import pod_api
from modelet.spec.capture import Capture
from modelet.spec.uri import BucketUri, ClaimUri, LocalPath
from modelet.storage.credentials import GCS_KEY_FILE, variables_for
from modelet.workers.environment import SERVER_ONLY, set_private


def capture_in_pod(capture: Capture | None) -> CaptureSettings | None:
    """Before any worker process starts."""
    if not capture:
        return None
    place = capture.destination
    if isinstance(place, BucketUri):
        take_private_variables()
        return CaptureSettings(place, capture.percent)
    root = pod_api.CAPTURE_FOLDER if isinstance(place, ClaimUri) else "/"
    return CaptureSettings(Path(root, place.path), capture.percent)


def capture_here(flag: str | None, target: Target, folder: Path) -> CaptureSettings | None:
    """`flag` replaces `spec.capture.uri`, which is relative to `folder`.

    Any URI but a path is the cluster's. Its newest records may gate the next rollout.
    """
    capture = target.spec and target.spec.capture
    if flag is not None:
        with prefixed("--capture: ", InvalidSpec):
            capture = Capture.parse((capture.as_written() if capture else {}) | {"uri": flag})
        folder = Path()
    elif capture and not isinstance(capture.destination, LocalPath):
        print(
            f"Only a cluster captures to {capture.uri}. Here, give --capture a folder. This "
            "server captures nothing.",
            file=sys.stderr,
        )
        return None
    if not capture:
        return None
    place = capture.destination
    if isinstance(place, BucketUri):
        SERVER_ONLY.update(variables_for(capture.uri))
        return CaptureSettings(place, capture.percent)
    if isinstance(place, ClaimUri):
        raise InvalidSpec(f"Only a cluster has the claim {place.name!r}. Give --capture a folder.")
    return CaptureSettings(folder / Path(place.path).expanduser(), capture.percent)


def refuse_capture_in_models(
    capture: CaptureSettings | None, sources: Sequence[ModelSource]
) -> None:
    for source in sources:
        place = capture and capture.place
        if isinstance(place, Path) and place.resolve().is_relative_to(source.root.resolve()):
            raise InvalidSpec(
                f"{place} is in the folder of model {source.name!r}, whose digest its records "
                "would change. Capture to a folder outside."
            )


def take_private_variables() -> None:
    """Before any worker process starts."""
    prefix = pod_api.PRIVATE_PREFIX
    names = [name for name in os.environ if name.startswith(prefix)]
    private = {name.removeprefix(prefix): os.environ.pop(name) for name in names}
    if key := private.pop(GCS_KEY_FILE, None):
        # The client wants a file, and any process in the container could read one with a name.
        file = os.memfd_create("key")
        os.write(file, key.encode())
        private["GOOGLE_APPLICATION_CREDENTIALS"] = f"/proc/self/fd/{file}"
    set_private(private)

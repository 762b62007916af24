"""Follows the one part of a revision's guidance that a running pod obeys."""

import json
from pathlib import Path

from modelet.errors import InvalidSpec
from modelet.logs import WarnOnce
from modelet.spec import pod_api


class RevisionConfigWatcher:
    def __init__(self) -> None:
        self._path = Path(pod_api.REVISION_CONFIG_FILE)
        self._content: bytes | None = None
        self._share: pod_api.CanaryShare | None = None
        self._complaint = WarnOnce()

    def canary_share(self) -> pod_api.CanaryShare | None:
        """The last that could be read. The kubelet swaps a link, so this opens the file anew."""
        try:
            if (content := self._path.read_bytes()) != self._content:
                self._share = pod_api.RevisionConfig.parse(json.loads(content)).canary
                self._content = content
            self._complaint.clear()
        except (OSError, ValueError, InvalidSpec) as error:
            self._complaint.warn(
                f"Cannot read {self._path}, so the canary's share stays as it is: {error}"
            )
        return self._share

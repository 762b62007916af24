"""A spawned worker process: `python -m modelet.workers SOCKET LOG_FORMAT`."""

import sys

from modelet.heap import collect_garbage_rarely

collect_garbage_rarely()

from modelet.workers.host import serve  # noqa: E402

serve(int(sys.argv[1]), sys.argv[2])

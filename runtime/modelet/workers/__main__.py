"""A spawned worker process: `python -m modelet.workers SOCKET LOG_FORMAT`."""

import sys

from modelet.heap import importing

with importing():
    from modelet.workers.host import serve

serve(int(sys.argv[1]), sys.argv[2])

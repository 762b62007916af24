"""What a worker process runs."""

from modelet.workers.host import main

main()

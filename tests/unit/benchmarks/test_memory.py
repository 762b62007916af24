import subprocess
import sys

import pytest

from benchmarks.machine import proportional_mib

# Both processes hold the first 64 MiB, and only the child holds the second.
FAMILY = """
import os, sys
shared = b"s" * 2**26
if os.fork():
    os.wait()
else:
    own = b"c" * 2**26
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_memory_counts_each_process_and_what_they_share_once():
    command = [sys.executable, "-c", FAMILY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()

        assert 128 <= proportional_mib(parent.pid) < 160

import subprocess
import sys
import time

import pytest

from benchmarks.machine import cpu_seconds, proportional_mib

# Both processes hold the first 64 MiB, and only the child holds the second.
FAMILY = """
import os, sys, threading, time
def spin():
    while time.thread_time() < 0.2:
        pass
shared = b"s" * 2**26
if os.fork():
    os.wait()
else:
    own = b"c" * 2**26
    thread = threading.Thread(target=spin)
    thread.start()
    thread.join()
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_each_process_is_counted_and_the_memory_that_they_share_once():
    command = [sys.executable, "-c", FAMILY]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()

        assert 128 <= proportional_mib(parent.pid) < 160
        own = time.clock_gettime(~parent.pid << 3 | 2)
        assert cpu_seconds(parent.pid) - own >= 0.2  # That of the child's thread, which has ended.

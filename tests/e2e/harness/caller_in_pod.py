"""The half of `caller.py` that runs in the pod: `once URL BODY`, or `load URL BODY`.

http.client never retries, so a failure cannot hide. It reconnects only when told to close.
"""

import json
import select
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

CONNECTIONS = ("new", "new", "kept alive", "kept alive")
LONGEST_LOAD_SECONDS = 300
# Leaves a small node enough CPU to start pods.
PAUSE_SECONDS = 0.01


def exchange(connection, url, body):
    try:
        if body == "null":
            connection.request("GET", url.path)
        else:
            connection.request(
                "POST", url.path, body.encode(), {"content-type": "application/json"}
            )
        response = connection.getresponse()
        return response.status, response.getheader("modelet-revision"), response.read().decode()
    except (OSError, HTTPException) as error:
        connection.close()
        return None, None, repr(error)


def once(url, body):
    return exchange(HTTPConnection(url.netloc, timeout=10), url, body)


def load(url, body):
    started, stop = threading.Barrier(len(CONNECTIONS) + 1, timeout=60), threading.Event()

    def repeat(kind):
        connection, seen = HTTPConnection(url.netloc, timeout=10), Counter()
        seen[kind, exchange(connection, url, body)] += 1
        started.wait()
        while not stop.wait(PAUSE_SECONDS):
            if kind == "new":
                connection.close()
            seen[kind, exchange(connection, url, body)] += 1
        return seen

    with ThreadPoolExecutor(len(CONNECTIONS)) as threads:
        tallies = threads.map(repeat, CONNECTIONS)
        started.wait()
        print("started", flush=True)
        select.select([sys.stdin], [], [], LONGEST_LOAD_SECONDS)
        stop.set()
    return [(kind, reply, count) for (kind, reply), count in sum(tallies, Counter()).items()]


if __name__ == "__main__":
    action, address, request = sys.argv[1:]
    print(json.dumps({"once": once, "load": load}[action](urlsplit(address), request)))

"""An S3 server in a test's namespace."""

import json
from collections import Counter

from tests.e2e.harness.installation import RESTRICTED_CONTAINER
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.stores.fetching import write_files
from tests.support.stores.seaweed import IDENTITIES, Seaweed, seaweed_flags
from tests.support.tools import tool
from tests.support.waiting import eventually

LOGIN = Seaweed("s3").environment
_UPLOAD = """import pathlib, sys
from modelet.storage.stores.buckets.upload import upload
for folder in sys.argv[1:]:
    upload(pathlib.Path("/tmp/s3", folder), f"s3://models/{folder}")"""
_COUNT = """import collections, json, sys
from modelet.gate.replay.records import newest_first
counts = collections.Counter((each.revision, each.method) for each in newest_first(sys.argv[1]))
print(json.dumps(list(counts.items())))"""


def start_s3(namespace, image, folder):
    """SeaweedFS at http://s3, copied into a pod of the runtime image. It has `folder` in /tmp."""
    flags = [*seaweed_flags("/tmp/s3", range(9000, 9008)), "-s3.ip.bind=0.0.0.0"]
    script = 'until [ -e /tmp/s3 ]; do sleep 0.1; done; exec /tmp/weed "$@"'
    container = {
        "name": "s3",
        "image": image,
        "command": ["sh", "-c", script, "weed", *flags],
        "env": [
            {"name": name, "value": value}
            for name, value in Seaweed("127.0.0.1:9000").environment.items()
        ],
        "securityContext": RESTRICTED_CONTAINER,
    }
    namespace.apply(
        "v1", "Pod", "s3", spec={"containers": [container], "terminationGracePeriodSeconds": 1}
    )
    namespace.kubectl("label", "pod/s3", "app=s3")
    namespace.kubectl("expose", "pod/s3", "--port=80", "--target-port=9000")
    namespace.kubectl("wait", "--for=condition=Ready", "pod/s3", f"--timeout={POD_START_SECONDS}s")
    write_files(folder, {"s3.json": json.dumps(IDENTITIES).encode()})
    namespace.kubectl("cp", tool("weed"), "s3:/tmp/weed")
    namespace.kubectl("cp", folder, "s3:/tmp/copied")
    namespace.kubectl("exec", "s3", "--", "mv", "/tmp/copied", "/tmp/s3")


def publish(namespace, *folders):
    """Uploads folders that the server was started with, to the same paths in the bucket."""
    command = ("python", "-c", _UPLOAD, *folders)
    eventually(lambda: namespace.kubectl("exec", "s3", "--", *command), 60, interval=1)


def captured(namespace, uri):
    """How many requests each revision has recorded there on each method, POST or GRPC."""
    printed = namespace.kubectl("exec", "s3", "--", "python", "-c", _COUNT, uri).stdout
    return Counter({tuple(key): count for key, count in json.loads(printed)})

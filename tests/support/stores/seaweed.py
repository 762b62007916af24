"""SeaweedFS: a real S3 server."""

import json
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from obstore.store import S3Store

from tests.support.commands import run
from tests.support.daemons import Daemons
from tests.support.stores.ports import free_ports
from tests.support.tools import tool
from tests.support.waiting import eventually

ACCESS_KEY = "AKIAMODELETTESTS"
SECRET_KEY = "the-right-secret-key"
BUCKET = "models"
PUBLIC_BUCKET = "public"

IDENTITIES = {
    "identities": [
        {
            "name": "tests",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "List", "Write"],
        },
        {
            "name": "anonymous",
            "actions": [f"{action}:{PUBLIC_BUCKET}" for action in ("Read", "List", "Write")],
        },
    ]
}
_VERSIONING = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"


def seaweed_flags(folder, ports):
    """All on loopback. The first of eight ports is S3's. `folder` has IDENTITIES in s3.json."""
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    return [
        *("server", "-s3", f"-s3.config={folder}/s3.json", f"-dir={folder}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
        # With no peers to wait for, it starts at once.
        *("-master.peers=none", "-master.volumeSizeLimitMB=8192", "-volume.max=32"),
        "-volume.minFreeSpace=0",
    ]


class Seaweed:
    def __init__(self, host):
        self.host = host
        self.url = f"http://{host}"
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        }

    def wait(self):
        for name in (BUCKET, PUBLIC_BUCKET):
            eventually(lambda name=name: self.bucket(name).put("ready", b"ready"), timeout=60)
        return self

    def keep_versions(self, name):
        """obstore has no call for this, and curl can sign one."""
        self.bucket(name).put("ready", b"ready")
        run(
            *("curl", "--fail-with-body", "--silent", "--request", "PUT"),
            *("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"),
            *("--data", _VERSIONING, "--header", "content-type: application/xml"),
            *("--header", f"x-amz-content-sha256: {sha256(_VERSIONING.encode()).hexdigest()}"),
            f"{self.url}/{name}?versioning=",
        )

    def bucket(self, name=BUCKET):
        """An admin's first upload makes it."""
        return S3Store(
            name,
            endpoint=self.url,
            access_key_id=ACCESS_KEY,
            secret_access_key=SECRET_KEY,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )


@contextmanager
def running_seaweed(folder):
    """It takes no upload for its first 15 s, so `wait` for it."""
    (folder / "s3.json").write_text(json.dumps(IDENTITIES))
    ports = free_ports(8)
    seaweed = Seaweed(f"127.0.0.1:{ports[0]}")
    with Daemons(folder / "logs") as daemons:
        daemons.start(tool("weed"), *seaweed_flags(folder, ports))
        yield seaweed
    for port in ports:
        for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            socket.unlink()

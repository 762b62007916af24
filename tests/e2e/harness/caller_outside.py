"""The half of `edge.py` that runs in the node's network: ADDRESS CA_FILE REQUESTS.

ADDRESS stands in for DNS. The scheme, the port and the name in the certificate are the URL's.
"""

import base64
import json
import ssl
import sys
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import httpx

# A service may have to start a pod first.
TIMEOUT_SECONDS = 180


def over_http(address, trusted, url, body):
    trust = ssl.create_default_context(cafile=trusted)
    with httpx.Client(verify=trust, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
        try:
            response = client.request(
                "GET" if body is None else "POST",
                httpx.URL(url.geturl()).copy_with(host=address),
                json=body,
                headers={"host": url.netloc},
                extensions={"sni_hostname": url.hostname},
            )
        except httpx.TransportError as error:
            return None, None, repr(error)
    return response.status_code, response.headers.get("modelet-revision"), response.text


def over_grpc(address, trusted, url, body):
    assert url.scheme == "https", url
    trust = grpc.ssl_channel_credentials(Path(trusted).read_bytes())
    options = [
        ("grpc.default_authority", url.netloc),
        ("grpc.ssl_target_name_override", url.hostname),
        ("grpc.enable_http_proxy", 0),
    ]
    with grpc.secure_channel(f"{address}:{url.port}", trust, options) as channel:
        method = channel.unary_unary(url.path)
        try:
            reply, call = method.with_call(base64.b64decode(body), timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            return error.code().name, None, error.details()
    revision = dict(call.initial_metadata()).get("modelet-revision")
    return 200, revision, json.dumps(base64.b64encode(reply).decode())


if __name__ == "__main__":
    address, trusted, requests = sys.argv[1:]
    replies = [
        (over_grpc if isinstance(body, str) else over_http)(address, trusted, urlsplit(url), body)
        for url, body in json.loads(requests)
    ]
    print(json.dumps(replies))

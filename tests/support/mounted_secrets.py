"""Secrets as the kubelet mounts them, and clients that trust an authority."""

import shutil
import ssl
import tempfile
from pathlib import Path

import grpc


def mount(folder, values):
    """Each key is a link through `..data`, which is swapped in one step."""
    folder.mkdir(parents=True, exist_ok=True)
    fresh, data = Path(tempfile.mkdtemp(prefix="..", dir=folder)), folder / "..data"
    earlier = data.resolve() if data.exists() else None
    for key, value in values.items():
        (fresh / key).write_text(value)
    (folder / "..next").symlink_to(fresh.name)
    (folder / "..next").replace(data)
    for key in values:
        if not (folder / key).is_symlink():
            (folder / key).symlink_to(f"..data/{key}")
    for link in folder.glob("[!.]*"):
        if link.name not in values:
            link.unlink()
    if earlier:
        shutil.rmtree(earlier)


def tls_secret(authority, *names, **options):
    issued = authority.issue_cert(*names, **options)
    chain = b"".join(each.bytes() for each in issued.cert_chain_pems)
    return {"tls.crt": chain.decode(), "tls.key": issued.private_key_pem.bytes().decode()}


def trusting(authority):
    """For httpx's `verify`."""
    if not authority:
        return True
    return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())


def channel_to(address, authority=None):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    if not authority:
        return grpc.insecure_channel(address, options)
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes())
    return grpc.secure_channel(address, credentials, options)

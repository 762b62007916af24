import asyncio
import json
import ssl

import aiohttp
import kubernetes.aio.config
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from modelet_operator.kube.login import connect, load_login
from tests.support.lax_authority import lax_authority, verify_strictly


@pytest.fixture
def ask(monkeypatch, tmp_path):
    """What a server with one authority's certificate says to an operator that trusts another."""
    verify_strictly(monkeypatch)
    for module in (kubernetes.aio.config, kubernetes.aio.config.kube_config):
        monkeypatch.setattr(module, "KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "config"))

    async def answer(request):
        return web.Response(text=request.headers["Authorization"])

    async def asking(signer, trusted):
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        signer.issue_cert("127.0.0.1").configure_cert(serving)
        trusted.cert_pem.write_to_path(tmp_path / "ca.crt")
        server = RawTestServer(answer)
        await server.start_server(ssl=serving)
        cluster = {"server": str(server.make_url("")), "certificate-authority": "ca.crt"}
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        try:
            login = await load_login()
            assert login.host == cluster["server"].rstrip("/")
            async with connect(login) as session, session.get(login.host) as reply:
                return await reply.text()
        finally:
            await server.close()

    return lambda signer, trusted: asyncio.run(asking(signer, trusted))


def test_a_cluster_whose_authority_predates_strict_verification_is_reached(ask):
    old = lax_authority()

    assert ask(old, old) == "Bearer t"


def test_a_server_that_another_authority_signed_is_still_refused(ask):
    with pytest.raises(aiohttp.ClientConnectorCertificateError):
        ask(trustme.CA(), lax_authority())

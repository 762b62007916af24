"""Logging in to the API server, in one way for watches and for writes."""

import warnings

import aiohttp
from kubernetes.aio import client, config
from kubernetes.aio.client.rest import RESTClientObject

from modelet.errors import ModeletError

Login = client.Configuration


async def load_login() -> Login:
    login = client.Configuration()
    try:
        # It warns when there is no kubeconfig, which in a pod is the rule.
        with warnings.catch_warnings(action="ignore"):
            await config.load_config(client_configuration=login)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        raise ModeletError(
            f"Cannot log in to Kubernetes: {error} Run in a pod, or set KUBECONFIG."
        ) from error
    # Python 3.13 would refuse an authority with no key identifiers, as older EKS clusters have.
    login.disable_strict_ssl_verification = True
    return login


def connect(login: Login, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # Asked for each time, as tokens are rotated.
        if header := await login.get_api_key_with_prefix("BearerToken"):
            request.headers["Authorization"] = header
        return await send(request)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=RESTClientObject(login).ssl_context),
        proxy=login.proxy,
        headers={"User-Agent": "modelet-operator"},
        middlewares=(authorize, *middlewares),
    )

"""What is printed once a service is ready: where it is, and how to try it."""

import asyncio
import json
import shlex
from collections.abc import Iterator
from urllib.parse import quote, unquote, urlencode

from modelet.cli.deploy.kubectl import Kubectl
from modelet.cli.deploy.plan import Service
from modelet.logs import printable
from modelet.protocols.deeplearning4j import openapi as deeplearning4j
from modelet.protocols.openapi.example_inputs import count_values, dump_examples
from modelet.protocols.openapi.operation import EXAMPLE_PATH, MAX_DOWNLOADED_VALUES, Operation
from modelet.protocols.tensorflow import openapi as tensorflow
from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec import InferenceService
from modelet.spec.model import Model
from modelet.spec.status import Status
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.http.call import JSON, HttpCall

LOCAL_PORT = 8080
ADDRESS = f"http://localhost:{LOCAL_PORT}"
_LONGEST_BODY = 400
_AS_JSON = "-H 'Content-Type: application/json'"


def announce(kubectl: Kubectl, service: Service, status: Status) -> str:
    parsed = InferenceService.parse(service.resource)
    spec, ready, exposed = parsed.spec, status.condition("Ready"), status.condition("Exposed")
    if ready and ready.reason == "Stopped":
        return f"{service.name} is stopped, as replicas is 0. `kubectl scale` starts it."

    is_outside = exposed and exposed.status == "True" and status.url != status.internal_url
    url = (None if is_outside else status.internal_url) or status.url or ""
    facts = [f"{service.name} is ready at {url}."]
    if exposed and not is_outside:
        lead = "" if exposed.status == "True" else "It is not exposed yet: "
        facts.append(lead + exposed.message)
    elif status.grpc_url:
        facts.append(f"gRPC is at {status.grpc_url}.")
    if canary := status.condition("CanaryServing"):
        facts.append(f"Its canary: {canary.message}")
    if not status.ready_replicas:
        facts.append("It is scaled to zero, so the first request waits for a pod.")
    address, curl, has_page = url, "curl", not spec.tls
    if spec.auth:
        facts.append(f"Set TOKEN to a token of the Secret {spec.auth.bearer_tokens.secret_name}.")
        curl += ' -H "Authorization: Bearer $TOKEN"'
    if spec.expose and is_outside:
        page = f"open {url}/, or " * has_page
        way = f"Once {spec.expose.host} leads to the cluster, {page}run:"
    elif not status.ready_replicas:
        way = "`kubectl port-forward` cannot wake it. From a pod of the cluster, run:"
    else:
        address, ports = ADDRESS, f"{LOCAL_PORT}:{spec.service.http_port}"
        if spec.tls:
            facts.append("Set CA to the file of its certificate's authority.")
            address, curl = url, f'{curl} --cacert "$CA" --connect-to ::localhost:{LOCAL_PORT}'
        page = f"open {ADDRESS}/, or " * has_page
        forward = [*kubectl.command, "port-forward", f"service/{parsed.service_name}", ports]
        sleeps = spec.autoscaling and spec.autoscaling.reaches_zero
        way = (
            f"To try it from here{', before it is scaled to zero' if sleeps else ''}, run\n\n"
            f"  {shlex.join(forward)}\n\n"
            f"and then {page}in another terminal:"
        )
    request = request_to_try(
        _first_name(parsed, service, status),
        spec.all_models[0],
        service.catalog,
        spec.tensorflow_serving,
        address,
        curl,
    )
    return f"{printable(' '.join(facts))} {way}\n\n  {request}\n"


def _first_name(parsed: InferenceService, service: Service, status: Status) -> str:
    if service.catalog:
        return service.catalog.first.name
    name = parsed.spec.all_models[0].name or service.name
    if status.models and name not in {each.name for each in status.models}:
        return status.models[0].name  # The URI holds a folder of models.
    return name


def request_to_try(
    name: str,
    spec: Model,
    catalog: Catalog | None,
    settings: TensorflowServing,
    address: str = ADDRESS,
    curl: str = "curl",
) -> str:
    """For the service's first model. With a `catalog`, one that has been answered here."""
    path = f"/v1/models/{quote(name, safe='')}"
    if spec.entrypoint:  # Only its author knows what an item is.
        return f"{curl} {shlex.quote(f'{address}/v1/serving')} {_AS_JSON} -d @item.json"
    if catalog is None:
        takes_objects = spec.adapter and spec.adapter.input and not spec.adapter.input.python
        if takes_objects:
            return _with_servers_example(curl, address, name, "serving", "/v1/serving")
        return _with_servers_example(curl, address, name, "predict", f"{path}:predict")

    model = catalog.first
    dispatcher = Dispatcher(
        catalog, Metrics(catalog, None), ServerSettings(0, None, settings), has_admin_port=True
    )
    for operation in _operations(model, settings):
        example = next(iter(operation.examples.values()))
        if not example or count_values(example) > MAX_DOWNLOADED_VALUES:
            continue
        body = dump_examples(example)
        call = HttpCall("POST", unquote(operation.path), b"", {b"content-type": JSON}, body)
        asyncio.run(dispatcher.dispatch(call))
        if call.reply_status != 200:
            continue  # The values are made up, and a model may refuse them.
        route = operation.path
        if len(body) > _LONGEST_BODY:
            return _with_servers_example(curl, address, name, operation.key, route)
        return (
            f"{curl} {shlex.quote(address + route)} {_AS_JSON} -d {shlex.quote(_printable(body))}"
        )
    return f"{curl} {shlex.quote(f'{address}{path}/metadata')}"


def _printable(body: bytes) -> str:
    """The same JSON, with escapes for whatever a terminal would not show as it is."""
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in body.decode())


def _operations(model: ServedModel, settings: TensorflowServing) -> Iterator[Operation]:
    """What is nearest to a caller's own terms comes first."""
    if model.adapter:
        yield from deeplearning4j.operations(model, named=False)
    plain = {each.key: each for each in tensorflow.inference(model, settings)}
    declared = {each.method.lower() for each in model.source.spec.signatures}
    if model.adapter:
        plain.pop("classify", None)  # That route is the adapter's.
    yield from sorted(plain.values(), key=lambda each: each.key not in declared)


def _with_servers_example(curl: str, address: str, name: str, operation: str, route: str) -> str:
    query = urlencode({"model": name, "operation": operation, "index": 0})
    example = shlex.quote(f"{address}{EXAMPLE_PATH}?{query}")
    return f"{curl} -s {example} |\n    {curl} {shlex.quote(address + route)} {_AS_JSON} -d @-"

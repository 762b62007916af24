import json

import httpx
import pytest
import yaml

from modelet.spec import InferenceService, read_services
from modelet.spec.revision import revision_of
from tests.support import expose_resources, scaling_resources
from tests.support.operator.api import path_of
from tests.support.paths import IRIS
from tests.support.resources import (
    ACCEPTED,
    REFUSED_IN_STATUS,
    REFUSED_ON_APPLY,
    a_service,
    several,
)

# What the API server rewrites: whole floats, nulls, key order and numbers beyond 64 bits.
REWRITTEN = """
apiVersion: serving.modelet.dev/v1
kind: InferenceService
metadata: {name: iris, annotations: {serving.modelet.dev/refresh: "1"}}
spec:
  replicas: 2.0
  gpu:
  resources: {limits: {memory: 1Gi, cpu: 1}, requests: null}
  pod:
    env: [{name: A, value: "é 🌸", valueFrom: null}]
    tolerations:
    securityContext: {fsGroup: 2000.0}
  model:
    uri: pvc://models/iris
    file: null
    inference: {timeoutSeconds: 5.0}
    signatures:
      - name: s
        inputs:
          - {name: a, default: [1.0, 0.1, -0.0, 1e3, 1e-7, 1e21], nullAs: 0.0}
          - {name: b, default: [9007199254740993, 18446744073709551615, null]}
          - {name: c, default: 1.2345678901234567e18}
"""


def cases(*tables):
    return [pytest.param(case, id=name) for table in tables for name, case in table.items()]


def dry_run(api, document):
    """As `kubectl create --dry-run=server` asks, which takes many times as long."""
    path = path_of("inferenceservices", document["metadata"].get("namespace", "default"))
    return api.create(f"{path}?dryRun=All&fieldValidation=Strict", document)


@pytest.mark.parametrize(
    "case", cases(REFUSED_ON_APPLY, expose_resources.REFUSED, scaling_resources.REFUSED)
)
def test_the_api_server_refuses_what_pydantic_refuses(api, case):
    document, words = case

    with pytest.raises(httpx.HTTPStatusError) as refusal:
        dry_run(api, document)

    assert words in refusal.value.response.json()["message"]


@pytest.mark.parametrize(
    "document", cases(ACCEPTED, expose_resources.ACCEPTED, scaling_resources.ACCEPTED)
)
def test_the_api_server_accepts_what_pydantic_accepts(api, document):
    assert dry_run(api, document)["spec"] == {"replicas": 1} | document["spec"]


@pytest.mark.parametrize("side", ["--server-side=false", "--server-side"])
def test_reordering_models_reaches_the_stored_resource(namespace, side):
    for order in ("bca", "acb"):
        stored = namespace.kubectl(
            "apply", side, "-f-", "-ojson", stdin=json.dumps(several(*order))
        )

        assert [each["name"] for each in json.loads(stored.stdout)["spec"]["models"]] == [*order]


def test_what_the_api_server_cannot_refuse_stalls_and_the_old_revision_still_scales(namespace):
    good = namespace.serve(a_service())

    for document, words in REFUSED_IN_STATUS.values():
        namespace.apply(document)
        assert words in namespace.wait_for("Stalled", "True", "InvalidSpec")
        assert namespace.condition("Ready")["status"] == "False"
        assert namespace.condition("Available")["status"] == "True"

    namespace.scale(3)
    namespace.wait_for_sizes({good: 3})


@pytest.mark.parametrize("verb", ["apply", "create"])
def test_a_file_and_the_api_server_give_the_same_revision(namespace, tmp_path, verb):
    (tmp_path / "service.yaml").write_text(REWRITTEN)
    (from_file,) = read_services(tmp_path / "service.yaml")

    stored = namespace.kubectl(verb, "-f", tmp_path / "service.yaml", "--output=json")

    assert revision_of(InferenceService.parse(json.loads(stored.stdout))) == revision_of(from_file)


def test_what_kubectl_prints_is_a_valid_file_of_the_same_revision(namespace, tmp_path):
    revision = namespace.serve(a_service(model={"orderedOutputNodes": ["y", "n"]}))

    printed = namespace.kubectl("get", "msvc/iris", "--output=yaml", "--show-managed-fields")
    (tmp_path / "printed.yaml").write_text(printed.stdout)

    (service,) = read_services(tmp_path / "printed.yaml")
    assert revision_of(service) == revision
    assert service.status.condition("Ready").status == "True"


def test_the_example_gains_no_default_but_replicas(namespace):
    written = yaml.safe_load((IRIS / "service.yaml").read_text())

    stored = namespace.kubectl("create", "--dry-run=server", "-f", IRIS / "service.yaml", "-ojson")

    assert json.loads(stored.stdout)["spec"] == written["spec"] | {"replicas": 1}


def test_kubectl_get_shows_the_state_at_a_glance(namespace):
    namespace.serve(a_service(replicas=2, service={"httpPort": 8501}))

    header, row = (line.split() for line in namespace.kubectl("get", "msvc").stdout.splitlines())

    assert header == ["NAME", "READY", "AVAILABLE", "REPLICAS", "URL", "REASON", "AGE"]
    url = f"http://iris.{namespace.name}.svc:8501"
    assert row[:-1] == ["iris", "True", "True", "2", url, "Serving"]


def test_the_scale_subresource_gives_an_autoscaler_the_count_and_the_pods(namespace):
    namespace.serve(a_service(replicas=2))

    status = namespace.api.get(namespace.path("inferenceservices", "iris/scale"))["status"]

    assert status["replicas"] == len(namespace.list("pods", status["selector"])) == 2


def test_kubectl_explain_describes_a_field(cluster):
    explained = cluster.kubectl("explain", "msvc.spec.gpu.minMemory").stdout

    assert "16Gi admits a T4" in " ".join(explained.split())

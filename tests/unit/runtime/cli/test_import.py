import copy
from pathlib import Path

import pytest
import yaml

from modelet.cli.migrate.translation import translate
from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.files import dump_yaml
from tests.support.cli import modelet
from tests.support.kserve import account, imported, kserve, secret

FILES = Path(__file__).with_name("files")


def variables(spec):
    return {each["name"]: each.get("value") for each in spec["pod"]["env"]}


def test_a_service_is_printed_with_its_login_translated_and_no_secret():
    result = modelet("import", FILES / "kserve.yaml")

    assert yaml.safe_load(result.stdout) == {
        "apiVersion": "serving.modelet.dev/v1",
        "kind": "InferenceService",
        "metadata": {"name": "ranker", "namespace": "search", "labels": {"team": "relevance"}},
        "spec": {
            "model": {
                "uri": "s3://models/ranker",
                "format": "ONNX",
                "inference": {"timeoutSeconds": 60, "maxBatchSize": 32},
            },
            "autoscaling": {
                "minReplicas": 2,
                "maxReplicas": 8,
                "targetConcurrency": 70,
                "scaleDownSeconds": 60,
            },
            "resources": {"requests": {"cpu": "0.5"}, "limits": {"memory": "4Gi"}},
            "gpu": {"count": 1},
            "storage": {"secretName": "minio"},
            "pod": {
                "serviceAccountName": "models",
                "labels": {"team": "relevance"},
                "env": [
                    {"name": "AWS_ENDPOINT_URL", "value": "http://minio.storage:9000"},
                    {"name": "AWS_REGION", "value": "eu-west-1"},
                ],
            },
        },
    }
    for listed in ("maxLatency", "targetConcurrency is 70", "s3-verifyssl", "Secret/minio"):
        assert listed in result.stdout
        assert listed in result.stderr
    assert "hidden" not in result.output


@pytest.mark.parametrize(
    ("strategy", "rollout"),
    [
        ({"type": "Recreate"}, {"strategy": "ReplaceFirst"}),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}, {"strategy": "ReplaceFirst"}),
        ({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}, None),
    ],
)
def test_a_strategy_that_needs_no_spare_room_still_needs_none(strategy, rollout):
    spec, omitted, _ = imported(kserve(deploymentStrategy=strategy))

    assert spec.get("rollout") == rollout
    assert ("spec.predictor.deploymentStrategy" in omitted) == (rollout is None)


def test_a_stopped_service_stays_stopped():
    spec, _, _ = imported(kserve(minReplicas=3, annotations={"serving.kserve.io/stop": "true"}))

    assert spec["replicas"] == 0


def test_settings_that_change_nothing_here_are_not_listed():
    model = {"protocolVersion": "grpc-v2", "name": "", "resources": {}}
    service = kserve(minReplicas=2, maxReplicas=2, canaryTrafficPercent=100, model=model)

    assert imported(service)[1:] == ({}, "")


EVERYTHING = kserve(
    annotations={
        f"serving.kserve.io/{name}": "1"
        for name in ("autoscalerClass", "deploymentMode", "gke-accelerator", "storageSecretName")
    }
    | {"autoscaling.knative.dev/target": "5", "prometheus.io/port": "8080", "owner": "me"},
    model={
        "modelFormat": {"name": "onnx", "version": "1"},
        "runtime": "kserve-tritonserver",
        "runtimeVersion": "23.05",
        "protocolVersion": "v3",
        "storage": {"key": "minio", "schemaPath": "s", "parameters": {"region": "eu"}},
        "confidential": {"enabled": True},
        "args": ["--strict"],
        "image": "triton",
        "env": [{"name": "TOKENIZERS_PARALLELISM", "value": "false"}],
        "envFrom": [{"secretRef": {"name": "all"}}],
        "volumeMounts": [{"name": "v", "mountPath": "/v"}],
        "resources": {"limits": {"cpu": 1, "amd.com/gpu": 1}, "claims": [{"name": "gpu"}]},
        "fromTheFuture": {"a": 1},
    },
    minReplicas=2,
    maxReplicas=3,
    scaleMetric="rps",
    scaleTarget=5,
    autoScaling={"metrics": [{"type": "Resource"}]},
    containerConcurrency=4,
    timeout=7200,
    canaryTrafficPercent=10,
    deploymentStrategy={"type": "Recreate"},
    batcher={"maxBatchSize": 8, "maxLatency": 5, "timeout": 9, "fromTheFuture": 1},
    logger={"mode": "all"},
    workerSpec={"tensorParallelSize": 2},
    labels={"tier": "gold", "networking.kserve.io/visibility": "cluster-local"},
    nodeSelector={"disk": "ssd"},
    tolerations=[{"operator": "Exists"}],
    volumes=[{"name": "v", "emptyDir": {"medium": "Memory"}}],
    hostNetwork=True,
    beside={"transformer": {"containers": [{"image": "t"}]}, "explainer": {}, "canary": [{"a": 1}]},
)


def leaves(node, path=()):
    if isinstance(node, dict) and node:
        for key, value in node.items():
            yield from leaves(value, (*path, key))
    elif isinstance(node, list) and len(node) == 1:
        yield (*path, 0)
    else:
        yield path


def test_every_field_changes_the_resource_or_is_listed():
    spec, omitted, _ = imported(EVERYTHING)
    needed = {"apiVersion", "kind", "storageUri"}

    for *parents, name in leaves(EVERYTHING):
        steps = [
            f"[{step}]" if step == 0 or "." in step else f".{step}" for step in (*parents, name)
        ]
        ancestors = {"".join(steps[: end + 1]).lstrip(".") for end in range(len(steps))}
        if ancestors & omitted.keys() or name in needed or parents == ["metadata"]:
            continue
        without = holder = copy.deepcopy(EVERYTHING)
        for step in parents:
            holder = holder[step]
        del holder[name]
        assert imported(without)[0] != spec, f"{parents} {name} is neither honoured nor listed"


def test_a_value_that_modelet_would_refuse_is_listed_with_the_cause():
    gpu = {"modelFormat": {"name": "tensorflow"}, "resources": {"limits": {"nvidia.com/gpu": 1}}}
    spec, omitted, _ = imported(kserve(timeout=7200, model=gpu))

    assert spec == {"model": {"uri": "pvc://models/iris", "format": "SavedModel"}}
    assert "3600" in omitted["spec.predictor.timeout"]
    assert "only on the CPU" in omitted["spec.predictor.model.resources.limits[nvidia.com/gpu]"]


def test_a_slice_of_a_gpu_keeps_its_resource_name():
    spec, _, _ = imported(kserve(model={"resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}}))

    assert spec["gpu"] == {"count": 1, "resourceName": "nvidia.com/mig-1g.5gb"}


@pytest.mark.parametrize(
    ("framework", "found", "task"),
    [
        ("onnx", "ONNX", ""),
        ("tensorflow", "SavedModel", ""),
        ("sklearn", "ScikitLearn", "allowPickle"),
        ("xgboost", "XGBoost", ""),
        ("lightgbm", "LightGBM", ""),
        ("mlflow", "MLflow", "allowPickle"),
        ("huggingface", None, "modelet init"),
        ("pytorch", None, "torch.onnx.export"),
    ],
)
def test_the_older_form_names_the_framework_by_its_field(framework, found, task):
    spec, omitted, tasks = imported(kserve(model=False, **{framework: {"storageUri": "pvc://m"}}))

    assert (spec["model"].get("format"), omitted) == (found, {})
    assert task in tasks
    assert "allowPickle" not in spec["model"]


@pytest.mark.parametrize(
    ("args", "uri"),
    [
        (["--model_name=e5", "--model_id=intfloat/e5-small-v2"], "hf://intfloat/e5-small-v2"),
        (["--model_id", "a/b", "--model_revision", "v2"], "hf://a/b:v2"),
    ],
)
def test_the_hugging_face_servers_arguments_name_the_repository(args, uri):
    spec, _, tasks = imported(kserve(model=False, huggingface={"args": args}))

    assert spec["model"] == {"uri": uri}
    assert "adapter" in tasks


def test_an_azure_url_becomes_a_container_and_its_account():
    spec, _, _ = imported(kserve(model={"storageUri": "https://acme.blob.core.windows.net/c/iris"}))

    assert spec["model"]["uri"] == "az://c/iris"
    assert variables(spec) == {"AZURE_STORAGE_ACCOUNT_NAME": "acme"}


@pytest.mark.parametrize("scheme", ["oci", "oci+native", "oci+modelcar", "oci+fetch"])
def test_each_way_to_deliver_an_image_names_that_image(scheme):
    spec, _, _ = imported(kserve(model={"storageUri": f"{scheme}://ghcr.io/team/iris:3"}))

    assert spec["model"]["uri"] == "oci://ghcr.io/team/iris:3"


def test_a_storage_key_is_never_read_so_its_bucket_is_asked_for():
    storage = {"storageUri": None, "storage": {"key": "minio", "path": "iris/1"}}
    spec, omitted, tasks = imported(kserve(model=storage))

    assert spec["model"]["uri"] == "s3://BUCKET/iris/1"
    assert "replace BUCKET" in tasks
    assert "spec.storage.secretName" in omitted["spec.predictor.model.storage.key"]


class TestLogins:
    def test_the_secret_that_fits_the_store_is_chosen(self):
        spec, _, _ = imported(
            kserve(model={"storageUri": "gs://b/m"}),
            account("default", "s3", "gcs"),
            secret("s3", ["AWS_SECRET_ACCESS_KEY"], region="eu"),
            secret("gcs", ["gcloud-application-credentials.json"]),
        )

        assert spec == {
            "model": {"uri": "gs://b/m", "format": "ONNX"},
            "storage": {"secretName": "gcs"},
        }

    def test_an_annotation_names_the_secret_whose_settings_become_ours(self):
        settings = {"endpoint": "s3.corp", "useanoncredential": "True", "cabundle-configmap": "ca"}
        annotations = {"serving.kserve.io/storageSecretName": "old"}
        spec, omitted, _ = imported(
            kserve(model={"storageUri": "s3://b/m"}, annotations=annotations),
            secret("old", ["awsSecretAccessKey"], **settings, fromTheFuture="1"),
        )

        bundle = {"configMapName": "ca", "key": "cabundle.crt"}
        assert spec["storage"] == {"secretName": "old", "caBundle": bundle}
        assert variables(spec) == {
            "AWS_ENDPOINT_URL": "https://s3.corp",
            "AWS_SKIP_SIGNATURE": "true",
        }
        assert list(omitted) == ["Secret/old serving.kserve.io/s3-fromTheFuture"]

    def test_one_of_another_namespace_is_not_taken(self):
        service, far = kserve(model={"storageUri": "s3://b/m"}), account("default", "s3")
        service["metadata"]["namespace"], far["metadata"]["namespace"] = "here", "there"

        assert "storage" not in imported(service, far)[0]

    @pytest.mark.parametrize(
        ("beside", "words"),
        [([], "service account 'models'"), ([account("models", "s3")], "s3-* annotations")],
    )
    def test_what_is_not_in_the_input_is_asked_for(self, beside, words):
        service = kserve(model={"storageUri": "s3://b/m"}, serviceAccountName="models")

        assert words in imported(service, *beside)[2]

    def test_a_credential_in_a_variable_or_an_annotation_is_not_printed(self):
        env = [{"name": "HF_TOKEN", "value": "hidden"}, {"name": "A", "value": "1"}]
        applied = {"kubectl.kubernetes.io/last-applied-configuration": "hidden"}
        content = dump_yaml([kserve(model={"env": env}, annotations=applied)])

        result = modelet("import", "-", input=content)

        assert variables(yaml.safe_load(result.stdout)["spec"]) == {"A": "1"}
        assert "HF_TOKEN" in result.stdout
        assert "hidden" not in result.output

    @pytest.mark.parametrize("value", ['"hidden', "!hidden", "*hidden", "hidden: x", "@hidden"])
    def test_a_syntax_error_in_a_secret_does_not_quote_it(self, value):
        with pytest.raises(InvalidSpec, match="line") as raised:
            modelet("import", "-", input=f"kind: Secret\nstringData:\n  KEY: {value}\n")

        assert "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    ("service", "words"),
    [
        (kserve(model=False, containers=[{"image": "mine"}]), "container of its own"),
        (kserve(model={"storageUri": "hdfs://name/iris"}), "hdfs:// is not supported"),
        (kserve(model={"storageUri": "https://git.corp/iris.git"}), "Git repository"),
        (kserve(model={"storageUri": None}), "neither a storageUri"),
        (kserve() | {"spec": "predictor"}, "names no model"),
        (kserve() | {"apiVersion": "serving.kserve.io/v1alpha2"}, "v1beta1"),
    ],
)
def test_a_service_that_cannot_be_imported_is_named_and_spares_the_others(service, words):
    listing = dump_yaml([{"kind": "List", "items": [service, kserve()]}]).encode()

    outcome = translate(listing, Path("-"), None)

    assert len(outcome.drafts) == 1
    assert "InferenceService/iris cannot be imported" in outcome.failures[0]
    with pytest.raises(InvalidSpec, match=words):
        modelet("import", "-", input=listing)


def test_a_file_of_neither_kind_is_refused():
    with pytest.raises(InvalidSpec, match=r"neither an InferenceService of serving\.kserve\.io"):
        modelet("import", "-", input="kind: Deployment")


class TestModelConfig:
    def test_models_keep_their_names_versions_and_ports(self):
        result = modelet("import", FILES / "models.config", "--name", "search")

        service = InferenceService.parse(yaml.safe_load(result.stdout))
        assert service.metadata.name == "search"
        assert service.spec.as_written() == {
            "models": [
                {
                    "name": "half_plus_two",
                    "uri": "file:///models/half_plus_two",
                    "format": "SavedModel",
                    "versions": {"specific": [1, 2], "labels": {"stable": 1}, "pollSeconds": 1},
                },
                {
                    "name": "ranker",
                    "uri": "s3://models/ranker",
                    "format": "SavedModel",
                    "versions": {"latest": 1, "pollSeconds": 60},
                },
            ],
            "service": {"httpPort": 8501, "grpcPort": 8500},
        }
        assert "config[1].logging_config" in result.stderr
        assert "must have the folders '/models/half_plus_two'" in result.stderr

    def test_unknown_fields_are_listed_and_a_lone_model_names_the_resource(self):
        config = """model_config_list: { config: [{
            name: "My_Model" base_path: "/m" model_version_policy { all {} name: "misplaced" }
            quota { rows: 3 }
        }] }"""

        (draft,) = translate(config.encode(), Path("-"), None).drafts

        assert (draft.name, draft.resource["spec"]["model"]["name"]) == ("my-model", "My_Model")
        assert [path for path, _ in draft.omissions] == [
            "model_config_list.config.model_version_policy.name",
            "model_config_list.config.quota",
        ]

    @pytest.mark.parametrize(
        ("config", "words"),
        [
            ("model_config_list {", "not a model config"),
            ("model_config_list {}", "no model_config_list with a config"),
            ('model_config_list { config { name: "a" base_path: "m" } }', "must be absolute"),
            ('model_config_list { config { name: "a/b" base_path: "/m" } }', "part of URLs"),
        ],
    )
    def test_a_bad_one_gets_its_cause(self, config, words):
        with pytest.raises(InvalidSpec, match=words):
            modelet("import", "-", input=config)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("awsSecretAccessKey", "hidden"),
        ("PGPASSWORD", "hidden"),
        ("GOOGLE_CREDENTIALS", "hidden"),
        ("apiToken", "hidden"),
        ("HTTPS_PROXY", "http://me:hidden@proxy:3128"),
    ],
)
def test_a_credential_is_not_printed_however_its_variable_is_spelt(name, value):
    plain = {"MAX_TOKENS": "8", "GOOGLE_APPLICATION_CREDENTIALS": "/key.json"}
    env = [{"name": key, "value": each} for key, each in {name: value, **plain}.items()]

    spec, omitted, _ = imported(kserve(model={"env": env}))

    assert variables(spec) == plain
    assert name in omitted["spec.predictor.model.env[0]"]


def test_a_second_value_for_a_variable_is_listed():
    env = [{"name": "AWS_REGION", "value": each} for each in ("a", "a", "b")]
    service = kserve(model={"storageUri": "s3://b/m", "env": env}, serviceAccountName="models")

    spec, omitted, _ = imported(
        service, account("models", "s3"), secret("s3", ["AWS_ACCESS_KEY_ID"], region="c")
    )

    assert variables(spec) == {"AWS_REGION": "a"}
    assert omitted.keys() == {
        "spec.predictor.model.env[2]",
        "Secret/s3 serving.kserve.io/s3-region",
    }


@pytest.mark.parametrize(
    ("url", "was_outside"),
    [
        ("https://iris.ml.example.com", True),
        ("http://iris.ml.svc.cluster.local", False),
        ("http://iris.ml.svc:8080", False),
        (None, False),
    ],
)
def test_an_outside_host_is_pointed_out_and_never_exposed_unasked(url, was_outside):
    spec, _, tasks = imported(kserve() | {"status": {"url": url}})

    assert "expose" not in spec
    assert ("at iris.ml.example.com" in tasks, "spec.expose" in tasks) == (was_outside,) * 2

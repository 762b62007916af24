"""InferenceService documents for tests."""

MODEL_URI = "https://models.invalid/iris.onnx"


def a_service(name="iris", *, uri=MODEL_URI, model=None, annotations=None, **spec):
    metadata = {"name": name} | ({"annotations": annotations} if annotations else {})
    return {
        "apiVersion": "serving.modelet.dev/v1",
        "kind": "InferenceService",
        "metadata": metadata,
        "spec": {"model": {"uri": uri, **(model or {})}, **spec},
    }


def several(*models, name="iris", **spec):
    """Each of `models` is a name, or the fields that differ from those of a model named 'm'."""
    listed = [
        {
            "name": "m",
            "uri": "pvc://models/m",
            **({"name": each} if isinstance(each, str) else each),
        }
        for each in models
    ]
    return a_service(name) | {"spec": {"models": listed, **spec}}


def requiring(*terms):
    """`spec.pod`, with node affinity. Each term maps labels to the one value allowed."""
    selector = [
        {
            "matchExpressions": [
                {"key": key, "operator": "In", "values": [value]} for key, value in term.items()
            ]
        }
        for term in terms
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": selector}}
    return {"affinity": {"nodeAffinity": required}}


def _signature(**fields):
    return a_service(model={"signatures": [{"name": "s", **fields}]})


def _adapter(**fields):
    return a_service(model={"adapter": fields})


def _inference(**fields):
    return a_service(model={"inference": fields})


def _versions(uri="pvc://models/iris", **fields):
    return a_service(uri=uri, model={"versions": fields})


def _pipeline(*steps, name="p", output="a.y", models=("a", "b")):
    """Each step is its name, its model, and where its input comes from."""
    listed = [
        {"name": step, "model": model, "inputs": [{"name": "x", "from": source}]}
        for step, model, source in steps or [("a", "a", "request.x")]
    ]
    outputs = [{"name": "y", "from": output}]
    return several(*models, pipelines=[{"name": name, "steps": listed, "outputs": outputs}])


_PINNED_AND_POLLED = {"digest": "sha256:" + "0" * 64, "versions": {"pollSeconds": 5}}

# Just inside the rules that refuse the documents below.
_CHECK = {"name": "c", "request": {"instances": [1.5]}, "expect": {"response": '{"a": [1.0]}'}}
ACCEPTED = {
    "checks": a_service(model={"checks": [_CHECK]}, rollout={"strategy": "ReplaceFirst"}),
    "adapter": _adapter(
        input={"image": {"mean": [0, 0.5, 1], "std": [1]}},
        output={"embedding": {"pooling": "None"}},
    ),
    "one of models": several("a"),
    "a pipeline": _pipeline(("a", "a", "B_1-.out.0:é"), ("B_1-", "b", "request.x")),
    "the most models": several(*map(str, range(64))),
    "both formats": several({"format": "SavedModel"}, {"name": "b", "format": "ONNX"}),
    "ONNX on a GPU": several({"format": "ONNX", "inference": {"allowTF32": True}}, gpu={}),
    "balanced in place": _inference(mode="InPlace", loadBalance="RoundRobin"),
    "merging forced": _inference(merging="Always"),
    "never merged in sequence": _inference(mode="Sequential", merging="Never"),
    "a worker for each GPU": a_service(model={"inference": {"workers": 2}}, gpu={"count": 2}),
    "TF32 turned off": several({"inference": {"allowTF32": False}}),
    "latest beside all: false": _versions(latest=2, all=False),
    "the extreme versions": _versions(specific=[0, 2**63 - 1], labels={"é v1.0": 2**63 - 1}),
    "a polled folder in the pod": _versions("file:///models/iris", pollSeconds=0.5),
    "a polled bucket": _versions("s3://models/iris/", pollSeconds=60),
    "versions in a downloaded archive": _versions("https://host/m.TAR.gz?sig=1", latest=2),
    "versions in an image": _versions("oci://localhost:5000/team/iris:v1", all=True),
    "a login for one of the stores": several(
        "a",
        {"name": "b", "uri": "hf://Xenova/all-MiniLM-L6-v2:refs/pr/1"},
        storage={"secretName": "token", "caBundle": {"configMapName": "corp-ca"}},
    ),
    "pinned versions": several({**_PINNED_AND_POLLED, "versions": {"all": True}}),
    "entities": _adapter(input={"text": {}}, output={"tokenClassification": {}}),
    "a login for the capture alone": a_service(
        uri="pvc://models/iris",
        capture={"uri": "s3://logs", "percent": 0.5},
        storage={"secretName": "login", "caBundle": {"configMapName": "corp-ca"}},
    ),
    "a login for replay alone": a_service(
        uri="pvc://models/iris",
        model={"replay": {"uri": "s3://logs", "requests": 1, "minAgreement": 0.98}},
        storage={"secretName": "login"},
    ),
    "swapped ports": a_service(service={"httpPort": 8081, "grpcPort": 80}),
    "TLS at zero, behind expose": a_service(
        tls={"secretName": "t"},
        autoscaling={"minReplicas": 0, "maxReplicas": 1},
        expose={"host": "a.example.com", "ingress": {}},
    ),
    "labels and a surge": a_service(
        labels={"example.com/cost_centre": "A.1", "empty": ""}, rollout={"maxSurge": "25%"}
    ),
    "tokens, TLS and limits": a_service(
        auth={"bearerTokens": {"secretName": "tokens"}},
        tls={"secretName": "tls"},
        limits={"maxBodyMiB": 2047, "maxJsonDepth": 40},
        autoscaling={"maxReplicas": 1},
    ),
    "TensorFlow's options": a_service(tensorflowServing={"tensorEncoding": "Content"}),
}

# Each of these is (document, words that the refusal must hold).

# Refused by the API server and by pydantic alike.
REFUSED_ON_APPLY = {
    "a pipeline named like a model": (_pipeline(name="b"), "a name that no model has"),
    "a step named request": (_pipeline(("request", "a", "request.x")), "and not 'request'"),
    "a step with a dot": (_pipeline(("a.b", "a", "request.x")), "must be letters, digits"),
    "a source with no tensor": (_pipeline(output="a"), "outputs[0].from"),
    "no uri": ({**a_service(), "spec": {"model": {}}}, "spec.model.uri"),
    "a capture on the web": (a_service(capture={"uri": "https://host/a"}), "spec.capture.uri"),
    "a capture of nothing": (a_service(capture={"uri": "s3://b", "percent": 0}), "capture.percent"),
    "auth of no kind": (a_service(auth={}), "spec.auth.bearerTokens"),
    "four containers": (
        a_service(pod={"initContainers": [{}, {}], "sidecars": [{}, {}]}),
        "may together hold 3 containers",
    ),
    "four sidecars": (a_service(pod={"sidecars": [{}] * 4}), "the kubelet would cut off"),
    "a label's key with a space": (a_service(labels={"cost centre": "a"}), "each key must be"),
    "a label's value with a space": (a_service(labels={"team": "a b"}), "spec.labels.team"),
    "a label that selects pods": (a_service(labels={"pod-template-hash": "a"}), "are reserved"),
    "a Service's label of ours": (
        a_service(service={"labels": {"serving.modelet.dev/name": "a"}}),
        "are reserved",
    ),
    "no surge": (a_service(rollout={"maxSurge": 0}), "spec.rollout.maxSurge"),
    "a surge with no percent sign": (a_service(rollout={"maxSurge": "2"}), "spec.rollout.maxSurge"),
    "a surge under ReplaceFirst": (
        a_service(rollout={"maxSurge": 2, "strategy": "ReplaceFirst"}),
        "maxSurge has no effect",
    ),
    "a body that gRPC cannot carry": (a_service(limits={"maxBodyMiB": 2048}), "maxBodyMiB"),
    "no model": ({**a_service(), "spec": {"replicas": 1}}, "exactly one of model and models"),
    "model and models": (several("a", model={"uri": MODEL_URI}), "exactly one of model and models"),
    "empty models": (several(), "spec.models"),
    "too many models": (several(*map(str, range(65))), "spec.models"),
    "unnamed among models": (several("a", {"name": None}), "spec.models[1].name"),
    "repeated model": (several("a", "b", "a"), "models"),
    "colon in a name among models": (several("a:b"), "it is part of URLs"),
    "bad uri among models": (several("a", {"uri": "ftp://host/m"}), "spec.models[1].uri"),
    "unknown format": (a_service(model={"format": "Caffe"}), "spec.model.format"),
    "normalizer for another format": (
        a_service(model={"format": "ONNX", "normalizer": "Apply"}),
        "normalizer is only for a Deeplearning4j zip",
    ),
    "SavedModel on a GPU": (a_service(model={"format": "SavedModel"}, gpu={}), "only on the CPU"),
    "SavedModel among models on a GPU": (
        several("a", {"format": "SavedModel"}, gpu={}),
        "only on the CPU",
    ),
    "TF32 among models without a GPU": (
        several("a", {"inference": {"allowTF32": True}}),
        "allowTF32 has no effect without gpu",
    ),
    "pinned and polled": (
        a_service(uri="pvc://m", model=_PINNED_AND_POLLED),
        "digest pins the versions",
    ),
    "pinned and polled among models": (several("a", _PINNED_AND_POLLED), "digest pins the"),
    "two version policies": (_versions(latest=2, specific=[1]), "at most one of latest, all"),
    "two policies among models": (
        several({"versions": {"all": True, "latest": 1}}),
        "at most one of latest, all",
    ),
    "negative version": (_versions(specific=[-1]), "spec.model.versions.specific[0]"),
    "version beyond 64 bits": (_versions(specific=[2**64]), "spec.model.versions.specific[0]"),
    "no time between polls": (_versions(pollSeconds=0), "spec.model.versions.pollSeconds"),
    "polled download": (_versions(MODEL_URI, pollSeconds=5), "pollSeconds included, has no effect"),
    "polled ConfigMap among models": (
        several({"uri": "configmap://m", "versions": {"pollSeconds": 5}}),
        "pollSeconds included, has no effect",
    ),
    "polled archive": (_versions("gs://b/m.zip", pollSeconds=5), "is fetched once"),
    "polled image": (_versions("oci://host.io/m", pollSeconds=5), "is fetched once"),
    "versions on Hugging Face": (_versions("hf://a/b", latest=2), "cannot hold numbered folders"),
    "Hugging Face without an owner": (a_service(uri="hf://bert"), "hf://OWNER/MODEL"),
    "a Secret for no store": (a_service(storage={"secretName": "s"}), "secretName has no effect"),
    "a CA for no download": (
        several("a", storage={"caBundle": {"configMapName": "ca"}}),
        "caBundle has no effect",
    ),
    "Python without a class": (a_service(model={"format": "Python"}), "Python needs entrypoint"),
    "a class for ONNX": (
        a_service(model={"format": "ONNX", "entrypoint": "a:B"}),
        "no other format takes it",
    ),
    "a class and a file": (a_service(model={"entrypoint": "a:B", "file": "c"}), "so remove file"),
    "a package at a URL": (
        a_service(runtime={"packages": ["a @ https://host.invalid/a.whl"]}),
        "spec.runtime.packages[0]",
    ),
    "models for two images": (
        several({"name": "a", "format": "SavedModel"}, {"name": "b", "format": "XGBoost"}),
        "Give each kind a service of its own",
    ),
    "slash in a CA's key": (
        a_service(storage={"caBundle": {"configMapName": "ca", "key": "../x"}}),
        "spec.storage.caBundle.key",
    ),
    "slash in a label": (_versions(labels={"a/b": 1}), "must not be empty, or hold '/' or ':'"),
    "empty label": (_versions(labels={"": 1}), "must not be empty, or hold '/' or ':'"),
    "unknown encoding": (
        a_service(tensorflowServing={"tensorEncoding": "Raw"}),
        "spec.tensorflowServing.tensorEncoding",
    ),
    "one port for both": (a_service(service={"httpPort": 9, "grpcPort": 9}), "must differ"),
    "HTTP on the default gRPC port": (a_service(service={"httpPort": 8081}), "must differ"),
    "gRPC on the default HTTP port": (a_service(service={"grpcPort": 80}), "must differ"),
    "unknown field": (a_service(replica=2), "spec.replica"),
    "unknown pod field": (a_service(pod={"hostNetwork": True}), "spec.pod.hostNetwork"),
    "unknown scheme": (a_service(uri="ftp://host/m.onnx"), "pvc://CLAIM/PATH"),
    "claim without a name": (a_service(uri="pvc:///m.onnx"), "pvc://CLAIM/PATH"),
    "folder in a ConfigMap": (a_service(uri="configmap://m/a/b.onnx"), "configmap://NAME/KEY"),
    "uri leaves its volume": (a_service(uri="pvc://m/../x"), "must not hold a '..' segment"),
    "file leaves its folder": (a_service(model={"file": "../m.onnx"}), "inside the model's folder"),
    "short digest": (a_service(model={"digest": "sha256:abc"}), "64 lower-case hexadecimal"),
    "slash in model name": (a_service(model={"name": "a/b"}), "it is part of URLs"),
    "node named by a boolean": (
        a_service(model={"orderedInputNodes": [True]}),
        "spec.model.orderedInputNodes[0]",
    ),
    "no ordered nodes": (
        a_service(model={"orderedOutputNodes": []}),
        "spec.model.orderedOutputNodes",
    ),
    "repeated signature": (a_service(model={"signatures": [{"name": "s"}] * 2}), "signatures"),
    "repeated input": (_signature(inputs=[{"name": "x"}] * 2), "inputs"),
    "unknown method": (_signature(method="classify"), "spec.model.signatures[0].method"),
    "labels for predict": (_signature(classLabels=["a"]), "no effect unless method is Classify"),
    "two label sources": (
        _signature(method="Classify", classLabels=["a"], classLabelsFile="a.txt"),
        "not both",
    ),
    "empty adapter": (_adapter(), "either python, or input and/or output"),
    "class beside a side": (
        _adapter(python={"entrypoint": "a:B"}, input={"text": {}}),
        "either python, or input and/or output",
    ),
    "two input adapters": (_adapter(input={"text": {}, "image": {}}), "exactly one of text"),
    "no output adapter": (_adapter(output={}), "exactly one of classification"),
    "path as entrypoint": (_adapter(python={"entrypoint": "../a.py"}), "python.entrypoint"),
    "padding of a crop": (_adapter(input={"image": {"padValue": 3}}), "resize is Letterbox"),
    "edge of a stretch": (_adapter(input={"image": {"shortestEdge": 3}}), "resize is CenterCrop"),
    "two sources of the entities' labels": (
        _adapter(output={"tokenClassification": {"labels": ["O"], "labelsFile": "a.txt"}}),
        "not both",
    ),
    "two prompts": (_adapter(input={"text": {"prompt": "a", "promptText": ""}}), "not both"),
    "two sources of an adapter's labels": (
        _adapter(output={"classification": {"labels": ["a"], "labelsFile": "a.txt"}}),
        "not both",
    ),
    "unknown strategy": (a_service(rollout={"strategy": "Recreate"}), "spec.rollout.strategy"),
    "accepted revision as a number": (
        a_service(rollout={"acceptBreakingRevision": 12345678}),
        "spec.rollout.acceptBreakingRevision",
    ),
    "nothing to accept": (
        a_service(rollout={"checkContract": False, "acceptBreakingRevision": "0123abcd"}),
        "no effect while checkContract is false",
    ),
    "empty batch": (_inference(maxBatchSize=0), "spec.model.inference.maxBatchSize"),
    "unknown mode": (_inference(mode="BATCHED"), "spec.model.inference.mode"),
    "no workers": (_inference(workers=0), "spec.model.inference.workers"),
    "no threads": (_inference(threadsPerWorker=0), "spec.model.inference.threadsPerWorker"),
    "balanced batches": (_inference(loadBalance="FIFO"), "no effect unless mode is InPlace"),
    "merged in place": (_inference(mode="InPlace", merging="Always"), "needs mode Batched"),
    "an idle GPU": (
        a_service(model={"inference": {"workers": 1}}, gpu={"count": 2}),
        "gpu.count",
    ),
    "no time to answer": (_inference(timeoutSeconds=0), "spec.model.inference.timeoutSeconds"),
    "TF32 without a GPU": (_inference(allowTF32=True), "allowTF32 has no effect without gpu"),
    "negative replicas": (a_service(replicas=-1), "spec.replicas"),
    "replicas as text": (a_service(replicas="2"), "spec.replicas"),
    "no GPUs": (a_service(gpu={"count": 0}), "spec.gpu.count"),
    "no products": (a_service(gpu={"products": []}), "spec.gpu.products"),
    "repeated product": (a_service(gpu={"products": ["L4", "L4"]}), "products"),
    "space in product": (a_service(gpu={"products": ["Tesla T4"]}), "spec.gpu.products[0]"),
    "memory in GB": (a_service(gpu={"minMemory": "16GB"}), "such as 16Gi"),
    "memory of a MIG slice": (
        a_service(gpu={"minMemory": "5Gi", "resourceName": "nvidia.com/mig-1g.5gb"}),
        "no effect on a MIG resource",
    ),
    "CPU as the GPU resource": (a_service(gpu={"resourceName": "cpu"}), "spec.gpu.resourceName"),
    "GPU limit without gpu": (
        a_service(resources={"limits": {"nvidia.com/gpu": 1}}),
        "Ask for GPUs in spec.gpu",
    ),
    "GPU request beside gpu": (
        a_service(gpu={}, resources={"requests": {"nvidia.com/gpu": 2}}),
        "Ask for GPUs in spec.gpu",
    ),
    "malformed quantity": (a_service(resources={"limits": {"memory": "1GB"}}), "limits.memory"),
    "negative quantity": (a_service(resources={"limits": {"cpu": -1}}), "limits.cpu"),
    "unquoted fraction": (a_service(resources={"limits": {"cpu": 0.5}}), "limits.cpu"),
    "our label": (
        a_service(pod={"labels": {"serving.modelet.dev/name": "other"}}),
        "are set by Modelet",
    ),
    "our annotation": (
        a_service(pod={"annotations": {"serving.modelet.dev/settings": "{}"}}),
        "are set by Modelet",
    ),
    "port out of range": (a_service(service={"httpPort": 70000}), "spec.service.httpPort"),
    "external name": (a_service(service={"type": "ExternalName"}), "spec.service.type"),
    "dot in service name": (a_service(service={"name": "a.b"}), "must start with a letter"),
    "dot in name": (a_service("iris.v2"), "set spec.service.name"),
    "name starts with a digit": (a_service("3d"), "set spec.service.name"),
    "name too long": (a_service("a" * 64, service={"name": "a"}), "at most 63 characters"),
}

# Beyond what CEL can afford, so the operator reports these in status.
REFUSED_IN_STATUS = {
    "steps in a cycle": (_pipeline(("a", "a", "b.y"), ("b", "b", "a.y")), "'a' -> 'b' -> 'a' feed"),
    "a pipeline in itself": (_pipeline(("a", "p", "request.x")), "'p' -> 'p' feed each other"),
    "an unknown step": (_pipeline(("a", "a", "c.y")), "input 'x' of step 'a' is from 'c.y'"),
    "an output from the request": (_pipeline(output="request.x"), "must be from one of 'a'"),
    "an unknown model": (_pipeline(("a", "c", "request.x")), "names the model 'c', but"),
    "an unread step": (
        _pipeline(("a", "a", "request.x"), ("b", "b", "a.y")),
        "nothing reads the step 'b'",
    ),
    "a step in Python": (
        _pipeline(models=[{"name": "a", "entrypoint": "model:A"}]),
        "other models with self.call",
    ),
    "a capture in the model's folder": (
        a_service(uri="s3://b/iris/", capture={"uri": "s3://b/iris/logs"}),
        "capture.uri shares a folder with a model",
    ),
    "a model in the capture's folder": (
        a_service(uri="pvc://c/iris", capture={"uri": "pvc://c"}),
        "capture.uri shares a folder with a model",
    ),
    "repeated node": (a_service(model={"orderedInputNodes": ["x", "x"]}), "'x' appears more"),
    "repeated feature": (
        _signature(inputs=[{"name": "x", "features": ["a", "a"]}]),
        "more than once in features",
    ),
    "two inputs for one node": (
        _signature(inputs=[{"name": "a", "node": "x"}, {"name": "x"}]),
        "more than once in the inputs' nodes",
    ),
    "list as nullAs": (_signature(inputs=[{"name": "x", "nullAs": [0]}]), "nullAs must be one"),
    "misnamed classify output": (
        _signature(method="Classify", outputs=[{"name": "probabilities"}]),
        "must be named 'scores', 'classes'",
    ),
    "misshapen affinity": (
        a_service(pod={"affinity": {"nodeAffinity": ["zone"]}}),
        "nodeAffinity must be a mapping",
    ),
    "empty affinity term": (a_service(pod=requiring({})), "must hold nodeSelectorTerms"),
}

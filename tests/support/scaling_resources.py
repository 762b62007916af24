"""Documents with `autoscaling` or a `canary`, on either side of each rule."""

from tests.support.resources import a_service, several

NEXT = "https://models.invalid/next.onnx"


def autoscaled(**fields):
    """A field that is None is left out."""
    fields = {"maxReplicas": 4, "targetConcurrency": 8} | fields
    return a_service(autoscaling={key: each for key, each in fields.items() if each is not None})


def a_canary(percent=10, **model):
    return {"percent": percent, "model": {"uri": NEXT, **model}}


def _with_canary(percent=10, **model):
    return a_service(canary=a_canary(percent, **model))


ACCEPTED = {
    "both targets": autoscaled(targetConcurrency=0.5, targetCPUUtilization=250),
    "only a CPU target": autoscaled(targetConcurrency=None, targetCPUUtilization=1),
    "zero or one, with no target": autoscaled(minReplicas=0, maxReplicas=1, targetConcurrency=None),
    "a fixed count, with no target": autoscaled(minReplicas=4, targetConcurrency=None),
    "the shortest waits": autoscaled(
        minReplicas=0, idleSeconds=1, activationTimeoutSeconds=1, scaleDownSeconds=10
    ),
    "a canary with no share": _with_canary(0),
    "a canary with all": _with_canary(100),
    "a guarded shadow": a_service(canary=a_canary() | {"shadow": True, "maxErrorPercent": 0.5}),
    "a canary of another format": _with_canary(format="SavedModel"),
    "a login that only the canary needs": a_service(
        uri="pvc://models/iris",
        canary=a_canary(uri="s3://models/next"),
        storage={"secretName": "s3", "caBundle": {"configMapName": "ca"}},
    ),
}

# Each is (document, words that the refusal must hold), by the API server and by pydantic alike.
REFUSED = {
    "a canary that may always fail": (
        a_service(canary=a_canary() | {"maxErrorPercent": 100}),
        "spec.canary.maxErrorPercent",
    ),
    "no maximum": (autoscaled(maxReplicas=None), "spec.autoscaling.maxReplicas"),
    "a maximum of zero": (autoscaled(minReplicas=0, maxReplicas=0), "spec.autoscaling.maxReplicas"),
    "a huge maximum": (autoscaled(maxReplicas=10_001), "spec.autoscaling.maxReplicas"),
    "a negative minimum": (autoscaled(minReplicas=-1), "spec.autoscaling.minReplicas"),
    "a minimum above the maximum": (autoscaled(minReplicas=5), "must not be above maxReplicas"),
    "no target": (autoscaled(targetConcurrency=None), "nothing decides when to add"),
    "no target above zero": (
        autoscaled(minReplicas=0, maxReplicas=2, targetConcurrency=None),
        "nothing decides when to add",
    ),
    "no concurrency": (autoscaled(targetConcurrency=0), "spec.autoscaling.targetConcurrency"),
    "no CPU": (autoscaled(targetCPUUtilization=0), "spec.autoscaling.targetCPUUtilization"),
    "CPU as a fraction": (
        autoscaled(targetCPUUtilization=0.7),
        "spec.autoscaling.targetCPUUtilization",
    ),
    "misspelt CPU": (autoscaled(targetCpuUtilization=70), "spec.autoscaling.targetCpuUtilization"),
    "a hasty scale-down": (autoscaled(scaleDownSeconds=9), "spec.autoscaling.scaleDownSeconds"),
    "idle above zero": (autoscaled(idleSeconds=300), "no effect unless minReplicas is 0"),
    "activation above zero": (
        autoscaled(minReplicas=1, activationTimeoutSeconds=600),
        "no effect unless minReplicas is 0",
    ),
    "no idle time": (autoscaled(minReplicas=0, idleSeconds=0), "spec.autoscaling.idleSeconds"),
    "no time to wake": (
        autoscaled(minReplicas=0, activationTimeoutSeconds=0),
        "spec.autoscaling.activationTimeoutSeconds",
    ),
    "no percent": (a_service(canary={"model": {"uri": NEXT}}), "spec.canary.percent"),
    "a negative percent": (_with_canary(-1), "spec.canary.percent"),
    "more than all": (_with_canary(101), "spec.canary.percent"),
    "a share as a fraction": (_with_canary(0.1), "spec.canary.percent"),
    "a share as text": (_with_canary("10%"), "spec.canary.percent"),
    "no canary model": (a_service(canary={"percent": 10}), "spec.canary.model"),
    "a named canary": (_with_canary(name="next"), "remove its own model.name"),
    "a canary's bad uri": (_with_canary(uri="ftp://host/m"), "spec.canary.model.uri"),
    "a canary beside models": (several("a", canary=a_canary()), "cannot be used with models"),
    "a SavedModel canary on a GPU": (
        a_service(canary=a_canary(format="SavedModel"), gpu={}),
        "only on the CPU",
    ),
    "a canary's TF32 without a GPU": (
        _with_canary(inference={"allowTF32": True}),
        "allowTF32 has no effect without gpu",
    ),
    "a canary that idles a GPU": (
        a_service(canary=a_canary(inference={"workers": 1}), gpu={"count": 2}),
        "gpu.count",
    ),
    "a Secret for neither model": (
        a_service(canary=a_canary(), storage={"secretName": "s"}),
        "secretName has no effect",
    ),
}

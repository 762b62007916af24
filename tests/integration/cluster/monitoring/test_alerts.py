"""Each alert, firing and not firing, under `promtool test rules`. A sample is a minute."""

import json
import re

import pytest
import yaml

from tests.support.commands import run
from tests.support.paths import CHART, ROOT
from tests.support.promtool import promtool

RULES = CHART / "monitoring" / "alerts.yaml"
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
SERVICE = {"namespace": "shop", "service": "m"}
STABLE, CANARY = SERVICE | {"role": "stable"}, SERVICE | {"role": "canary"}
ALWAYS, NEVER = "1+0x30", "0+0x30"
# From minute 25 to 27, so that it is still inside a rate's window at the end.
A_BURST = "0+0x24 1000+1000x2 3000+0x2"
LATELY = "1+0x26 0+0x3"


def series(name, values, **labels):
    selector = ",".join(f'{label}="{value}"' for label, value in labels.items())
    return {"series": f"{name}{{{selector}}}", "values": values}


def requests(code, per_minute, pods=STABLE, operation="predict"):
    values = per_minute if isinstance(per_minute, str) else f"0+{per_minute}x30"
    return series("modelet_requests_total", values, code=code, operation=operation, **pods)


def restarts(reason, values, pods=STABLE, pod="a"):
    return series("modelet_worker_restarts_total", values, reason=reason, pod=pod, **pods)


def captured(kind, outcome, values="0+6x30"):
    return series(f"modelet_capture_{kind}_total", values, outcome=outcome, **STABLE)


def model_pod(name, values):
    return series("up", values, job="modelet-models", pod=name, **SERVICE)


def leader(name, values):
    return series("modelet_operator_leader", values, pod=name)


def errors(values, result="error"):
    return series("modelet_operator_reconcile_seconds_count", values, result=result)


def services(reason, values, ready="False", instance="a"):
    labels = {"ready": ready, "reason": reason, "instance": instance}
    return series("modelet_operator_services", values, **labels)


def activator(name, values):
    return series("up", values, job="modelet-activator", pod=name)


def refusals(cause, values="0+1x30"):
    return series("modelet_activator_refused_total", values, cause=cause, **SERVICE)


OVERLOADS = ("429", "503", "504", "UNAVAILABLE", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED")
OPERATIONS = ("predict", "classify", "regress", "multi_inference", "infer", "embed", "rerank")

# For each alert and story: its series, the alert's labels, and the value in its description.
FIRING = {
    "ModeletRequestsFailing": {
        "a canary with a small share": (
            [requests("200", 9000), requests("OK", 9, CANARY), requests("INTERNAL", 1, CANARY)],
            CANARY,
            "10%",
        ),
        "with TEI's status": ([requests("200", 9), requests("424", 1)], STABLE, "10%"),
        **{
            f"{operation}, among many probes": (
                [requests("500", 1, operation=operation), requests("200", 99, operation="health")],
                STABLE,
                "100%",
            )
            for operation in OPERATIONS
        },
    },
    "ModeletOverloaded": {
        code: ([requests("200", 94), requests(code, 6)], STABLE, "6%") for code in OVERLOADS
    },
    "ModeletWorkerRestarted": {
        **{
            f"once, {reason}": (
                [restarts(reason, "0+0x19 1+0x10"), restarts(reason, NEVER, pod="b")],
                STABLE | {"reason": reason},
                "",
            )
            for reason in ("crashed", "timeout", "out_of_memory", "killed")
        },
        "in a canary's pod that has gone since": (
            [restarts("crashed", NEVER), restarts("crashed", "0+0x19 1 2 stale", CANARY)],
            CANARY | {"reason": "crashed"},
            "",
        ),
    },
    "ModeletCaptureFailing": {
        "the store refuses": ([captured("writes", "failed")], STABLE, ""),
        "it hangs": ([captured("requests", "no_room")], STABLE, ""),
    },
    "ModeletPodsNotScraped": {
        "none answers": ([model_pod("a", NEVER), model_pod("b", NEVER)], SERVICE, ""),
    },
    "ModeletOperatorDown": {
        "it is gone": ([leader("a", "1+0x20 stale")], {}, ""),
        "all stand by": ([leader("a", NEVER), leader("b", NEVER)], {}, ""),
    },
    "ModeletOperatorFailing": {
        "a retry each minute": ([errors("0+1x30"), errors("0+900x30", "ok")], {}, ""),
    },
    "ModeletServicesNotReady": {
        "two replicas report it": (
            [services("ModelNotFound", ALWAYS, instance=each) for each in "ab"],
            {},
            "1",
        ),
        "its reason changes": (
            [services("Crashed", "1+0x24 stale"), services("OutOfMemory", "_x25 1+0x5")],
            {},
            "1",
        ),
    },
    "ModeletActivatorDown": {
        "it is gone": ([activator("a", "1+0x20 stale"), model_pod("a", ALWAYS)], {}, ""),
        "it does not answer": ([activator("a", NEVER)], {}, ""),
    },
    "ModeletNotWaking": {
        cause: ([refusals(cause)], SERVICE, "")
        for cause in ("timeout", "requests", "bytes", "total_bytes", "hung_up")
    },
}
QUIET = {
    "ModeletRequestsFailing": {
        "few fail": [requests("200", 96), requests("500", 4)],
        "callers err": [requests(code, 9) for code in ("400", "401", "UNAUTHENTICATED", "429")],
        "no traffic": [requests("500", "7+0x30")],
        "it has just begun": [requests("500", "0+0x27 9+9x2")],
    },
    "ModeletOverloaded": {
        "few are refused": [requests("200", 96), requests("429", 4)],
        "a burst": [requests("200", 10), requests("429", A_BURST)],
        "probes of a stopping pod": [requests("200", 1), requests("503", 9, operation="health")],
    },
    "ModeletWorkerRestarted": {
        "never": [restarts("crashed", NEVER)],
        "long ago": [restarts("crashed", "0+0x9 3+0x20")],
        "the container began anew": [restarts("crashed", "3+0x24 0+0x5")],
    },
    "ModeletCaptureFailing": {
        "all is written": [captured("writes", "succeeded"), captured("requests", "written")],
        "a short outage": [captured("writes", "failed", A_BURST)],
    },
    "ModeletPodsNotScraped": {
        "one answers": [model_pod("a", NEVER), model_pod("b", ALWAYS)],
        "it has just begun": [model_pod("a", LATELY)],
        "at zero": [model_pod("a", "1+0x10 stale")],
    },
    "ModeletOperatorDown": {
        "a standby took over": [leader("a", "1+0x10 stale"), leader("b", "0+0x11 1+0x18")],
        "a restart": [leader("a", LATELY)],
    },
    "ModeletOperatorFailing": {
        "a burst": [errors(A_BURST)],
        "none fails": [errors("3+0x30"), errors("0+9x30", "ok")],
    },
    "ModeletServicesNotReady": {
        "a long rollout": [services("RollingOut", ALWAYS), services("Serving", ALWAYS, "True")],
        "it has just begun": [services("Unschedulable", "_x20 1+0x10")],
    },
    "ModeletActivatorDown": {
        "one of two runs": [activator("a", NEVER), activator("b", ALWAYS)],
        "a restart": [activator("a", LATELY)],
    },
    "ModeletNotWaking": {
        "a burst at a cold start": [refusals("requests", A_BURST)],
        "a slow caller": [refusals("slow_body"), refusals("closed")],
    },
}


def filled(text, labels, value):
    text = re.sub(r"{{ \$labels\.(\w+) }}", lambda match: labels[match[1]], text)
    return re.sub(r"{{ \$value.*?}}", value, text)


def story(name, alert, inputs, expected):
    after_half_an_hour = {"eval_time": "30m", "alertname": alert, "exp_alerts": expected}
    return {
        "name": name,
        "interval": "1m",
        "input_series": inputs,
        "alert_rule_test": [after_half_an_hour],
    }


@pytest.mark.parametrize("alert", ALERTS)
def test_it_fires_when_it_should_and_only_then(tmp_path, alert):
    rule = ALERTS[alert]
    stories = [story(name, alert, inputs, []) for name, inputs in QUIET[alert].items()]
    for name, (inputs, labels, value) in FIRING[alert].items():
        texts = {key: filled(text, labels, value) for key, text in rule["annotations"].items()}
        expected = {"exp_labels": labels | rule["labels"], "exp_annotations": texts}
        stories.append(story(name, alert, inputs, [expected]))
    (tmp_path / "test.yaml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": stories}))

    run(promtool(), "test", "rules", tmp_path / "test.yaml")


def test_the_manual_has_each_alert_with_its_severity_and_delay():
    manual = (ROOT / "docs/operations/monitoring.md").read_text()

    rows = re.findall(r"^\| `(Modelet\w+)` \| (\w+) \| (\d+) min \|", manual, re.MULTILINE)

    assert rows == [(a, r["labels"]["severity"], r["for"][:-1]) for a, r in ALERTS.items()]

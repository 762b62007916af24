"""Rendering the chart with no cluster."""

import json

import yaml

from tests.support.commands import run
from tests.support.paths import CHART
from tests.support.tools import KUBERNETES, tool

MONITORING_KINDS = ("PodMonitor", "PrometheusRule")
MONITORED = {
    "metrics": {part: {"enabled": True} for part in ("podMonitor", "prometheusRule", "dashboard")}
}


def template(values, *, release="modelet", chart=CHART, kinds=MONITORING_KINDS, check=True):
    """For a cluster that has those `kinds` of the Prometheus Operator's."""
    command = (tool("helm"), "template", release, chart, "--namespace=system", "--values=-")
    cluster = [f"--api-versions=monitoring.coreos.com/v1/{kind}" for kind in kinds]
    cluster.append(f"--kube-version={KUBERNETES}")
    return run(*command, *cluster, stdin=json.dumps(values), check=check)


def objects(values, **options):
    documents = yaml.load_all(template(values, **options).stdout, yaml.CSafeLoader)
    return list(filter(None, documents))


def of_kind(kind, documents):
    """By name."""
    return {each["metadata"]["name"]: each for each in documents if each["kind"] == kind}


def images(values, **options):
    """The operator's, and the four that it gives model pods."""
    operator = of_kind("Deployment", objects(values, **options))["modelet-operator"]
    (container,) = operator["spec"]["template"]["spec"]["containers"]
    flags = dict(argument.split("=", 1) for argument in container["args"])
    return [
        container["image"],
        *(flags[f"--{kind}-image"] for kind in ("cpu", "cuda", "tensorflow", "tabular")),
    ]

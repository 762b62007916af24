"""What the chart gives the operator for some values."""

import json

import yaml

from tests.support.paths import CHART


def render(cluster, release, values):
    command = ("template", release, CHART, "--namespace=system", "--values=-")
    return list(
        filter(None, yaml.safe_load_all(cluster.helm(*command, stdin=json.dumps(values)).stdout))
    )


def flags_in(objects, *names):
    deployments = (each for each in objects if each["kind"] == "Deployment")
    (deployment,) = (each for each in deployments if each["metadata"]["name"].endswith("-operator"))
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    return [flag for flag in container["args"] if flag.partition("=")[0] in names]

"""What the chart renders for Prometheus and Grafana."""

import pytest
import yaml

from tests.support.chart import MONITORED, MONITORING_KINDS, objects, of_kind, template
from tests.support.paths import CHART

FILES = CHART / "monitoring"


def test_there_is_none_unless_asked_for():
    kinds = {each["kind"] for each in objects({})}

    assert kinds.isdisjoint({*MONITORING_KINDS, "ConfigMap"})


@pytest.mark.parametrize(
    ("value", "kind"), [("podMonitor", "PodMonitor"), ("prometheusRule", "PrometheusRule")]
)
def test_a_missing_crd_is_explained(value, kind):
    others = set(MONITORING_KINDS) - {kind}

    result = template(MONITORED, kinds=others, check=False)

    assert result.returncode != 0
    assert f"metrics.{value}.enabled needs the Prometheus Operator's {kind} CRD" in result.stderr


def test_the_chart_ships_the_plain_files_unchanged():
    rendered = objects(MONITORED)

    rule = of_kind("PrometheusRule", rendered)["modelet-alerts"]
    assert rule["spec"] == yaml.safe_load((FILES / "alerts.yaml").read_text())
    dashboard = of_kind("ConfigMap", rendered)["modelet-dashboard"]
    assert dashboard["data"] == {"modelet.json": (FILES / "dashboard.json").read_text()}
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"


def test_each_object_can_be_put_where_its_reader_looks():
    metrics = {
        part: {"enabled": True, "labels": {"for": part, "app.kubernetes.io/part-of": "stack"}}
        for part in MONITORED["metrics"]
    }
    metrics["podMonitor"]["interval"] = "15s"
    metrics["dashboard"] |= {"namespace": "grafana", "annotations": {"grafana_folder": "ML"}}
    metrics["dashboard"]["labels"]["grafana_dashboard"] = None

    rendered = objects({"metrics": metrics})

    labelled = [each for each in rendered if "for" in each["metadata"].get("labels", {})]
    labels = [each["metadata"]["labels"] for each in labelled]
    expected = ["dashboard", *["podMonitor"] * 3, "prometheusRule"]
    assert sorted(each["for"] for each in labels) == expected
    assert {each["app.kubernetes.io/part-of"] for each in labels} == {"stack"}
    for monitor in of_kind("PodMonitor", rendered).values():
        assert monitor["spec"]["podMetricsEndpoints"][0]["interval"] == "15s"
    dashboard = of_kind("ConfigMap", rendered)["modelet-dashboard"]["metadata"]
    assert (dashboard["namespace"], dashboard["annotations"]) == (
        "grafana",
        {"grafana_folder": "ML"},
    )
    assert "grafana_dashboard" not in dashboard["labels"]


@pytest.mark.parametrize(
    ("watched", "selector"), [([], {"any": True}), (["a", "1"], {"matchNames": ["a", "1"]})]
)
def test_model_pods_are_looked_for_where_the_operator_makes_them(watched, selector):
    monitors = of_kind("PodMonitor", objects(MONITORED | {"watchNamespaces": watched}))

    assert monitors["modelet-models"]["spec"]["namespaceSelector"] == selector


def test_an_activator_that_is_off_is_neither_scraped_nor_missed():
    rendered = objects(MONITORED | {"activator": {"enabled": False}})

    assert set(of_kind("PodMonitor", rendered)) == {"modelet-models", "modelet-operator"}
    groups = of_kind("PrometheusRule", rendered)["modelet-alerts"]["spec"]["groups"]
    assert [group["name"] for group in groups] == ["modelet-models", "modelet-operator"]

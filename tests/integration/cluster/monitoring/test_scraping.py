"""The PodMonitors, the dashboard and the alerts, against what the real processes report."""

import json
import re
from string import Template

import pytest
import yaml

from tests.support.paths import CHART
from tests.support.waiting import eventually

DASHBOARD = json.loads((CHART / "monitoring/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel.get("targets", [])
}
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}
EVERYTHING = {name: VARIABLES[name]["allValue"] for name in ("namespace", "service")}


def filled(query, **chosen):
    """As Grafana would send it."""
    return Template(query).substitute(EVERYTHING | chosen, __rate_interval="1m")


@pytest.fixture(scope="module")
def prometheus(site):
    """It has seen each process's counters grow."""

    def has_seen_enough():
        site.send_traffic()
        return len(site.prometheus.query("count_over_time(up[1m]) >= 3")) >= 4

    eventually(has_seen_enough, timeout=90, interval=0.5)
    return site.prometheus


def test_each_ready_pod_is_scraped_once_and_labelled_for_the_alerts(prometheus):
    names = ("pod", "endpoint", "job", "namespace", "service", "role")

    found = [tuple(map(target.get, names)) for target in prometheus.query("up")]

    assert sorted(found) == [
        ("activator", "admin", "modelet-activator", "system", None, None),
        ("canary", "admin", "modelet-models", "shop", "m", "canary"),
        ("operator", "health", "modelet-operator", "system", None, None),
        ("stable", "admin", "modelet-models", "shop", "m", "stable"),
    ]
    assert prometheus.query("up == 0") == []


def test_no_label_of_a_metric_is_lost_to_one_of_its_pod(prometheus):
    held = prometheus.query("modelet_activator_held_requests")

    owners = {(each["namespace"], each["service"]) for each in held}
    assert owners == {("shop", "m"), ("shop", "asleep")}
    assert [name for name in prometheus.get("labels") if name.startswith("exported_")] == []


@pytest.mark.parametrize("name", QUERIES)
def test_each_query_of_the_dashboard_has_data_and_the_labels_of_its_legend(prometheus, name):
    query, legend = QUERIES[name]["expr"], QUERIES[name]["legendFormat"]

    found = prometheus.query(filled(query))

    assert found
    assert {label for each in found for label in each} == set(re.findall(r"{{(\w+)}}", legend))
    if "modelet_operator_" not in query:
        assert prometheus.query(filled(query, namespace="shop", service="m|asleep"))
        assert not prometheus.query(filled(query, namespace="system"))
        assert not prometheus.query(filled(query, service="another"))


@pytest.mark.parametrize(
    ("name", "choices"), [("namespace", ["shop"]), ("service", ["asleep", "m"])]
)
def test_the_dashboard_offers_services_that_are_at_zero_too(prometheus, name, choices):
    selector, label = re.fullmatch(
        r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]
    ).groups()

    assert prometheus.get(f"label/{label}/values", **{"match[]": filled(selector)}) == choices


def test_the_alerts_read_only_metrics_and_labels_that_exist(prometheus):
    groups = yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())["groups"]
    expressions = " ".join(rule["expr"] for group in groups for rule in group["rules"])
    selectors = re.findall(r"\b(modelet_\w+|up)({.*?})?", expressions, re.DOTALL)

    assert selectors
    for metric, matchers in selectors:
        # A healthy release has no errors, so only the labels' names can be looked for.
        labels = ",".join(f'{name}!=""' for name in re.findall(r"(\w+)[=!]", matchers))
        assert prometheus.query(f"{metric}{{{labels}}}"), (metric, labels)

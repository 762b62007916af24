"""KServe's scaling fields, with the meaning that KServe and Knative give them."""

import pytest

from tests.support.kserve import draft_of, kserve

MODE, SCALER = "serving.kserve.io/deploymentMode", "serving.kserve.io/autoscalerClass"
HPA_CLASS = "hpa.autoscaling.knative.dev"
PROMETHEUS = {"type": "External", "external": {"metric": {"query": "up"}}}


def knative(settings=None, **predictor):
    annotations = {f"autoscaling.knative.dev/{key}": each for key, each in (settings or {}).items()}
    return kserve(annotations={MODE: "Knative", **annotations}, **predictor)


def standard(scaler=None, annotations=None, **predictor):
    return kserve(
        annotations={MODE: "Standard", SCALER: scaler, **(annotations or {})}, **predictor
    )


def cpu(**target):
    return {"type": "Resource", "resource": {"name": "cpu", "target": target}}


def scaling(service):
    """`replicas` and the fields of `autoscaling`; omissions, by their last name; and choices."""
    draft = draft_of(service)
    spec = draft.resource["spec"]
    found = spec.get("autoscaling", {}) | {key: spec[key] for key in spec.keys() & {"replicas"}}
    omitted = {
        path.rstrip("]").rpartition("/" if "/" in path else ".")[2]: reason
        for path, reason in draft.omissions
    }
    return found, omitted, " ".join(draft.choices)


class TestKnative:
    def test_zero_sleeps_when_knative_would_and_never_stops_the_service(self):
        found, omitted, _ = scaling(knative(minReplicas=0, maxReplicas=1))

        assert (found, omitted) == ({"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 60}, {})

    @pytest.mark.parametrize(
        ("service", "most"),
        [
            (knative(), 10),
            (knative(maxReplicas=0), 10),
            (knative({"max-scale": "0"}), 10),
            (knative(minReplicas=12), 24),
        ],
    )
    def test_no_limit_becomes_one_that_is_said_to_be_chosen(self, service, most):
        found, omitted, chosen = scaling(service)

        assert (found["maxReplicas"], omitted) == (most, {})
        assert f"maxReplicas is {most}" in chosen

    @pytest.mark.parametrize(
        ("service", "target"),
        [
            (knative(), 70),
            (knative(scaleTarget=10, scaleMetric="concurrency"), 7),
            (knative({"target": "2.5", "metric": "concurrency"}), 1.75),
            (knative({"target-utilization-percentage": "100"}, scaleTarget=10), 10),
            (knative({"targetUtilizationPercentage": "50"}, scaleTarget=10), 5),
            (knative(containerConcurrency=1), 0.7),
            (knative(containerConcurrency=10, scaleTarget=50), 7),
            (knative(containerConcurrency=0, scaleTarget=50), 35),
        ],
    )
    def test_the_target_is_what_knative_aimed_for(self, service, target):
        found, omitted, _ = scaling(service)

        assert found["targetConcurrency"] == target
        assert omitted.keys() <= {"containerConcurrency"}

    def test_container_concurrency_is_listed_as_no_hard_limit(self):
        assert (
            "no hard limit" in scaling(knative(containerConcurrency=4))[1]["containerConcurrency"]
        )

    def test_fields_overrule_annotations_and_min_scale_never_counted(self):
        annotations = {"min-scale": "0", "max-scale": "9", "target": "50"}

        found, omitted, _ = scaling(knative(annotations, maxReplicas=4, scaleTarget=10))

        assert (found["minReplicas"], found["maxReplicas"], found["targetConcurrency"]) == (1, 4, 7)
        assert omitted.keys() == annotations.keys()

    def test_the_predictors_annotation_overrules_the_resources(self):
        service = knative({"maxScale": "9"})
        service["spec"]["predictor"]["annotations"] = {"autoscaling.knative.dev/maxScale": "3"}

        found, omitted, _ = scaling(service)

        assert found["maxReplicas"] == 3
        assert "spec.predictor.annotations" in omitted["maxScale"]

    def test_windows_and_delays_add_up(self):
        delays = {
            "window": "1m30s",
            "scale-down-delay": "5m",
            "scale-to-zero-pod-retention-period": "1h",
        }

        found, omitted, chosen = scaling(knative(delays, minReplicas=0))

        assert (found["scaleDownSeconds"], found["idleSeconds"], omitted) == (390, 3990, {})
        assert "window of 90 s" in chosen

    def test_a_wait_that_is_too_short_becomes_the_shortest(self):
        found, _, chosen = scaling(knative({"window": "6s"}))

        assert found["scaleDownSeconds"] == 10
        assert "cannot be 6" in chosen

    def test_the_initial_scale_is_the_first_count(self):
        assert scaling(knative({"initial-scale": "3"}))[0]["replicas"] == 3
        found, omitted, _ = scaling(knative({"initial-scale": "0"}, minReplicas=0))
        assert ("replicas" in found, list(omitted)) == (False, ["initial-scale"])

    def test_its_hpa_class_scales_on_cpu_and_has_no_window(self):
        found, omitted, _ = scaling(knative({"class": HPA_CLASS, "window": "2m"}, scaleTarget=60))

        assert found == {"minReplicas": 1, "maxReplicas": 10, "targetCPUUtilization": 60}
        assert list(omitted) == ["window"]

    def test_a_rate_is_never_taken_for_a_concurrency(self):
        found, omitted, chosen = scaling(knative(scaleMetric="rps", scaleTarget=500))

        assert (found["targetConcurrency"], list(omitted)) == (16, ["scaleMetric", "scaleTarget"])
        assert "no target could be carried over" in chosen


class TestStandard:
    @pytest.mark.parametrize("most", [None, 0, 3])
    def test_with_no_higher_maximum_the_count_is_fixed(self, most):
        found, omitted, chosen = scaling(standard(minReplicas=3, maxReplicas=most, scaleTarget=50))

        assert (found, list(omitted), chosen) == ({"replicas": 3}, ["scaleTarget"], "")

    @pytest.mark.parametrize(
        ("fields", "percent"),
        [
            ({}, 80),
            ({"scaleMetric": "cpu", "scaleTarget": 60, "scaleMetricType": "Utilization"}, 60),
            ({"annotations": {"serving.kserve.io/targetUtilizationPercentage": "75"}}, 75),
            ({"autoScaling": {"metrics": [cpu(type="Utilization", averageUtilization=40)]}}, 40),
            ({"autoScaling": {"metrics": [cpu(type="AverageValue", averageValue="250m")]}}, 50),
        ],
    )
    @pytest.mark.parametrize("scaler", [None, "hpa", "keda"])
    def test_a_cpu_target_is_a_share_of_the_request(self, scaler, fields, percent):
        model = {"resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": 2}}}

        found, omitted, _ = scaling(standard(scaler, maxReplicas=5, model=model, **fields))

        assert found == {"minReplicas": 1, "maxReplicas": 5, "targetCPUUtilization": percent}
        assert not omitted

    @pytest.mark.parametrize(("limits", "base"), [({}, "one core"), ({"cpu": 2}, "the CPU limit")])
    def test_with_no_request_it_is_said_what_the_target_is_a_share_of(self, limits, base):
        assert base in scaling(standard(maxReplicas=5, model={"resources": {"limits": limits}}))[2]

    def test_other_metrics_and_behaviour_are_listed_beside_what_is_kept(self):
        behavior = {"scaleDown": {"stabilizationWindowSeconds": 120}, "scaleUp": {"policies": [1]}}
        auto = {"metrics": [PROMETHEUS, cpu(averageUtilization=50)], "behavior": behavior}

        found, omitted, _ = scaling(standard("keda", maxReplicas=5, autoScaling=auto))

        assert (found["targetCPUUtilization"], found["scaleDownSeconds"]) == (50, 120)
        assert list(omitted) == ["metrics[0", "scaleUp"]

    def test_memory_is_never_taken_for_cpu(self):
        found, omitted, _ = scaling(standard(maxReplicas=5, scaleMetric="memory", scaleTarget=60))

        assert "targetCPUUtilization" not in found
        assert "HorizontalPodAutoscaler" in omitted["scaleMetric"]

    def test_zero_is_honoured_with_a_word_that_kserve_did_not(self):
        found, _, chosen = scaling(standard(minReplicas=0))

        assert found == {"minReplicas": 0, "maxReplicas": 1}
        assert "kept one" in chosen

    def test_an_external_autoscaler_keeps_the_count_to_itself(self):
        service = standard("external", minReplicas=2, maxReplicas=5)

        assert scaling(service)[0] == {}
        assert list(scaling(service)[1]) == ["minReplicas", "maxReplicas"]
        assert "scaleTargetRef" in draft_of(service).tasks[0]

    @pytest.mark.parametrize(("least", "found"), [(3, {"replicas": 3}), (0, {})])
    def test_no_autoscaler_means_a_fixed_count_that_serves(self, least, found):
        result = scaling(standard("none", minReplicas=least, maxReplicas=5))

        assert result[0] == found
        assert ("minReplicas" in result[1], "maxReplicas" in result[1]) == (least == 0, True)


@pytest.mark.parametrize(
    ("fields", "mode", "target"),
    [
        ({}, "Standard", None),
        ({"maxReplicas": 3}, "Knative", "targetConcurrency"),
        ({"minReplicas": 0}, "Knative", "targetConcurrency"),
        ({"maxReplicas": 3, "scaleMetric": "cpu"}, "Standard", "targetCPUUtilization"),
        ({"maxReplicas": 3, "annotations": {SCALER: "hpa"}}, "Standard", "targetCPUUtilization"),
    ],
)
def test_a_mode_that_the_file_leaves_to_the_cluster_is_said_to_be_chosen(fields, mode, target):
    found, _, chosen = scaling(kserve(**fields))

    assert f"read as in {mode} mode" in chosen
    assert target in found if target else not found


def test_the_status_knows_the_mode():
    service = kserve(maxReplicas=3) | {"status": {"deploymentMode": "RawDeployment"}}

    found, _, chosen = scaling(service)

    assert "targetCPUUtilization" in found
    assert "deployment mode" not in chosen


def test_a_stopped_service_gets_no_autoscaler_that_would_start_it():
    stop = {"serving.kserve.io/stop": "true"}

    found, omitted, _ = scaling(kserve(annotations=stop, minReplicas=1, maxReplicas=4))

    assert (found, list(omitted)) == ({"replicas": 0}, ["minReplicas", "maxReplicas"])


@pytest.mark.parametrize("value", [-1, 10**9, 1.5, True, "many", "nan", [1], {"a": 1}], ids=str)
@pytest.mark.parametrize("mode", [knative, standard])
def test_a_count_that_is_none_is_listed_and_the_rest_is_valid(mode, value):
    for name in ("minReplicas", "maxReplicas"):
        assert name in scaling(mode(**{"maxReplicas": 5, name: value}))[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("window", "60"),
        ("scale-down-delay", "9999h"),
        ("target", "0"),
        ("target-utilization-percentage", "150"),
        ("initial-scale", "11"),
        ("class", "mine.example.com"),
        ("panic-window-percentage", "10"),
        ("activation-scale", "2"),
    ],
)
def test_an_annotation_that_is_not_honoured_is_listed_and_changes_nothing(name, value):
    found, omitted, _ = scaling(knative({name: value}))

    assert (found, list(omitted)) == (scaling(knative())[0], [name])

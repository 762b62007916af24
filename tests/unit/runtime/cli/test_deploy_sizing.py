import pytest

from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.sizing import apply_sizes, check_sizes
from modelet.errors import InvalidSpec


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"cpu": "two"}, "--cpu: expected a quantity"),
        ({"memory": "4GB"}, "--memory: expected a quantity"),
        ({"memory": "4"}, "needs a unit"),
        ({"memory": "512m"}, "needs a unit"),
    ],
)
def test_an_amount_that_was_not_meant_is_refused(flags, words):
    with pytest.raises(InvalidSpec, match=words):
        check_sizes(DeployOptions(**flags))


def test_a_count_of_gpus_keeps_their_kind_and_zero_removes_them():
    spec = {"gpu": {"products": ["L4"]}}

    apply_sizes(spec, DeployOptions(gpu=2))
    assert spec == {"gpu": {"products": ["L4"], "count": 2}}
    apply_sizes(spec, DeployOptions(gpu=0, replicas=0))
    assert spec == {"replicas": 0}


def test_replicas_are_refused_where_autoscaling_sets_them():
    with pytest.raises(InvalidSpec, match="autoscaling sets the count"):
        apply_sizes({"autoscaling": {"maxReplicas": 2}}, DeployOptions(replicas=2))

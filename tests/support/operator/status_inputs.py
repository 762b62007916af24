"""Parts of what a status is computed from."""

from modelet.spec import InferenceService
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.pod_settings import encode_settings
from modelet_operator.problem import Problem
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import Revision
from tests.support.resources import several

CRASH = Problem("Crashed", "It crashed.", fatal=True)
SERVICE = {"metadata": {"name": "iris"}, "spec": {"ports": [{"port": 80}]}}


def revision(name, ready, *, replicas=2, problem=None, **record):
    record = Record(template=TEMPLATE, **record)
    return Revision(id=name, record=record, replicas=replicas, ready=ready, problem=problem)


def serving(ready, name="new", **fields):
    return revision(name, ready, **{"promotion": 2, "rolled_out": True} | fields)


SETTINGS = encode_settings(InferenceService.parse(several("m", "n")), "r")
TEMPLATE = {"metadata": {"annotations": {SETTINGS_ANNOTATION: SETTINGS}}}

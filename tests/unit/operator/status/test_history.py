from modelet.spec import InferenceService
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.pod_settings import encode_settings
from modelet.spec.status import Status
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.history import history_of
from tests.support.resources import several


def test_the_longest_history_of_many_models_is_small_and_shows_the_one_that_changed():
    status, before = Status(), []
    for number in range(1, 30):
        document = several(*(f"{index:0500}" for index in range(12)))
        document["spec"]["rollout"] = {"historyLimit": 20}
        for model in document["spec"]["models"]:
            model["uri"] = f"s3://models/{'x' * 4000}"
        model["uri"] = f"s3://models/{number}/{'x' * 4000}"
        service = InferenceService.parse(document)
        settings = {SETTINGS_ANNOTATION: encode_settings(service, "r")}
        record = Record(template={"metadata": {"annotations": settings}}, promotion=number)
        latest = Revision(id=str(number), record=record)
        history = history_of(status, Plan({latest.id: latest}), before, service, now=number)
        status, before = Status(history=history), [latest]

    assert [each.revision for each in history] == [str(number) for number in range(29, 9, -1)]
    assert history[0].models[0].uri.startswith("s3://models/29/")
    assert history[0].omitted_models == 8
    assert len(status.model_dump_json()) < 100_000

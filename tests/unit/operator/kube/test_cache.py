from modelet.spec import InferenceService
from modelet.spec.revision import revision_of, source_of
from modelet_operator.kube.cache import Entry
from modelet_operator.kube.kinds import CONFIG_MAP, Key
from modelet_operator.manifests.children import build_config_map
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.rollout.record import RETIRED, Record
from tests.support.resources import a_service

IMAGES = {f"{each}_image": each for each in ("cpu", "cuda", "tensorflow", "tabular")}


def test_a_record_that_the_history_keeps_takes_little_memory():
    """A service has up to five, so this is 50 MB for 5,000 services."""
    service = InferenceService.parse(a_service())
    revision = revision_of(service)
    template = build_pod_template(service, revision, PodDefaults(**IMAGES))
    record = Record(template=template, promotion=RETIRED, source=source_of(service))
    stored = build_config_map(Key("ml", "iris"), revision, record.encode())
    stored["metadata"] |= {"uid": "1", "resourceVersion": "1"}

    entry = Entry.of(CONFIG_MAP, stored)

    assert len(entry.content) < 2000
    assert entry.parsed() == stored

"""The forms on real models: the examples that come from the model hub, and two more."""

import json

import pytest
import yaml

from modelet.spec.group import API_VERSION, KIND
from tests.support.adapters import encoded, plain
from tests.support.browser import Tab, bars
from tests.support.examples import EXAMPLES
from tests.support.server import serving

pytestmark = pytest.mark.hub

OTHERS = {
    "ner": ("dslim/bert-base-NER", "tokenClassification"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "classification"),
}


def test_each_forms_example_gets_a_sensible_answer(browser, tmp_path):
    models = [
        yaml.safe_load((EXAMPLES / name / "service.yaml").read_text())["spec"]["model"]
        | {"name": name}
        for name in ("sentiment", "minilm", "resnet")
    ]
    for name, (repository, output) in OTHERS.items():
        adapter = {"input": {"text": {}}, "output": {output: {}}}
        models.append({"name": name, "uri": f"hf://{repository}", "adapter": adapter})
    service = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "m"}}
    (tmp_path / "service.yaml").write_text(json.dumps(service | {"spec": {"models": models}}))
    (tmp_path / "blue.png").write_bytes(encoded(plain("blue", (300, 300))))

    with serving(tmp_path / "log", tmp_path / "service.yaml") as server, browser.new_page() as page:
        tab = Tab(page, f"{server.url.rstrip('/')}/")
        tab.choose("sentiment")
        assert bars(tab.run())[0][0] == "POSITIVE"

        tab.choose("ner")
        marks = tab.run().locator("mark").all_text_contents()
        assert marks == ["Ada LovelacePER", "Charles BabbagePER", "LondonLOC"]

        tab.choose("reranker")
        assert bars(tab.run())[0][0].startswith("To reset your password")

        tab.choose("minilm")
        _, kitten, rates = map(float, tab.run().locator("td[title]").all_text_contents()[:3])
        assert kitten > rates + 0.3

        tab.choose("resnet")
        tab.locator("input[type=file]").set_input_files(tmp_path / "blue.png")
        shown = [label for label, _ in bars(tab.run())]
        assert shown == [each["label"] for each in json.loads(tab.raw_reply())["classes"]]
        assert (len(shown), tab.faults) == (5, [])

import random

import pytest

from modelet.gate.contract.derive import contract_of
from modelet.gate.contract.diff import breaks
from modelet.gate.contract.record import record_contract
from modelet.gate.contract.schema import Contract
from modelet.loading.versions.manager import ModelManager
from modelet.spec.pod_api import MAX_CONTRACT_BYTES
from tests.support.adapters import write_sentiment_model, write_text_model
from tests.support.in_process import sources_at
from tests.support.models import TEMPERED, identity, write_model

PAIR = identity("float", "[N, 2]")
RECORDED = (
    "c-qB|u?hk)5JdlF>NK8Re&rBZxa15Zn~-e8Bjn#*?X<G9SeTu812f=rO(d`<gOoQH8|*s3lpHJ)3`%Z6LS_vH0+%iy"
    "$U~8KqoR7{9-~<<26DW9_?St~3#MAR%XjtosX7%3JCpS4-W!^$_rUvgbDnyXf6bbDPweGs@B"
)


@pytest.fixture
def differences(tmp_path_factory):
    """Each side is a list of models, or one: a graph or what writes a folder, and its fields."""

    def sources(side):
        found = []
        for graph, fields in side if isinstance(side, list) else [side]:
            folder = tmp_path_factory.mktemp("model")
            graph(folder) if callable(graph) else write_model(folder, graph)
            found += sources_at(folder, **fields)
        return found

    def differences(old, new):
        manager = ModelManager(gpu=None)
        manager.apply(sources(new))
        recorded = Contract.unpack(record_contract(sources(old)))
        return list(breaks(recorded, contract_of(manager.catalog.defaults())))

    return differences


def signed(graph=PAIR, **signature):
    return graph, {"signatures": [{"name": "s", **signature}]}


def reading(**entry):
    return signed(inputs=[{"name": "x", **entry}])


def labelled(labels):
    return signed(identity("float", f"[N, {len(labels)}]"), method="Classify", classLabels=labels)


def adapted(write, text=None, **output):
    return write, {"adapter": {"input": {"text": text or {}}, "output": output or None}}


def with_truncate_dim(folder):
    write_text_model(folder)
    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 1}')


def with_python(folder):
    write_text_model(folder)
    (folder / "adapter.py").write_text("def write(outputs, context): ...")


MANY = [f"class {number}" for number in range(1000)]
PYTHON = {"entrypoint": "adapter:write"}
SAFE = {
    "other weights": ((TEMPERED, {}), (TEMPERED.replace("Div", "Mul"), {})),
    "a further signature": ((PAIR, {}), signed()),
    "a further model": ((PAIR, {}), [(PAIR, {}), (PAIR, {"name": "other"})]),
    "an input that may be left out": (reading(), reading(default=[1, 2], nullAs=0)),
    "a third output": (
        (TEMPERED, {}),
        (TEMPERED, {"orderedOutputNodes": ["scaled", "total", "hidden"]}),
    ),
    "an export for any number of rows": ((identity("float", "[1, 2]"), {}), (PAIR, {})),
    "many labels": (labelled(MANY), labelled(MANY)),
    "longer texts": (adapted(write_text_model, {"maxTokens": 9}), adapted(write_text_model)),
    "a Python side": (adapted(with_python, python=PYTHON), adapted(with_python, python=PYTHON)),
}
BREAKING = {
    "Model 'm': the signature 's' is gone.": (signed(), (PAIR, {})),
    "The model 'm' is gone.": ((PAIR, {}), (PAIR, {"name": "other"})),
    "would reach 'other'": ((PAIR, {}), [(PAIR, {"name": "other"}), (PAIR, {})]),
    "the input 'x' was float32 of [any, 2], and would be float64 of [any, 2]": (
        (PAIR, {}),
        (identity("double", "[N, 2]"), {}),
    ),
    "was float32 of [any, any], and would be float32 of [any, 2]": (
        (identity("float", "[N, M]"), {}),
        (PAIR, {}),
    ),
    "the input 'z' is new, and has no default": (
        reading(),
        signed(inputs=[{"name": "z", "node": "x"}]),
    ),
    "could be left out": (reading(default=[1, 2]), reading()),
    "took null": (reading(nullAs=0), reading()),
    "were 'a', 'b', and would be 'b', 'a'": (
        reading(features=["a", "b"]),
        reading(features=["b", "a"]),
    ),
    "on /v1/serving, the inputs were 'x', 't', and would be 't', 'x'": (
        (TEMPERED, {}),
        (TEMPERED, {"orderedInputNodes": ["t", "x"]}),
    ),
    "the outputs were 'scaled', 'total', and would be 'total', 'scaled'": (
        (TEMPERED, {}),
        (TEMPERED, {"orderedOutputNodes": ["total", "scaled"]}),
    ),
    "the output 'total' is gone": ((TEMPERED, {}), (TEMPERED, {"orderedOutputNodes": ["scaled"]})),
    "would wrap its values": ((TEMPERED, {"orderedOutputNodes": ["scaled"]}), (TEMPERED, {})),
    "labels were 'a', 'b', and would be 'b', 'a'": (labelled(["a", "b"]), labelled(["b", "a"])),
    "or in another order": (labelled(MANY), labelled(MANY[::-1])),
    ":classify is no longer answered": (labelled(["a", "b"]), signed()),
    "went from tensors to tensors, and would go from text to tensors": (
        (write_text_model, {}),
        adapted(write_text_model),
    ),
    "would go from text to tensors": (adapted(with_python, python=PYTHON), adapted(with_python)),
    "pooling was Mean, and would be Cls": (
        adapted(write_text_model, embedding={"pooling": "Mean"}),
        adapted(write_text_model, embedding={"pooling": "Cls"}),
    ),
    "prompt was '', and would be 'a '": (
        adapted(write_text_model, embedding={"pooling": "Cls"}),
        adapted(write_text_model, {"promptText": "a "}, embedding={"pooling": "Cls"}),
    ),
    "truncate_dim was not set, and would be 1": (
        adapted(write_text_model, embedding={"pooling": "Cls"}),
        adapted(with_truncate_dim, embedding={"pooling": "Cls"}),
    ),
    "normalize was False, and would be True": (
        adapted(write_text_model, embedding={"pooling": "Cls"}),
        adapted(write_text_model, embedding={"pooling": "Cls", "normalize": True}),
    ),
    "activation was Softmax, and would be None": (
        adapted(write_sentiment_model, classification={}),
        adapted(write_sentiment_model, classification={"activation": "None"}),
    ),
    "gave 2 classes, and would give 1": (
        adapted(write_sentiment_model, classification={}),
        adapted(write_sentiment_model, classification={"topK": 1}),
    ),
    "over 9 tokens": (adapted(write_text_model), adapted(write_text_model, {"maxTokens": 9})),
}


@pytest.mark.parametrize("change", SAFE)
def test_adding_is_safe(differences, change):
    assert differences(*SAFE[change]) == []


@pytest.mark.parametrize("words", BREAKING)
def test_removing_narrowing_or_reordering_is_told_in_plain_words(differences, words):
    assert words in " ".join(differences(*BREAKING[words]))


def test_a_contract_that_is_too_large_to_record_still_notices_a_change(differences):
    features = [random.Random(seed).randbytes(8).hex() for seed in range(300)]
    wide, swapped = (
        signed(identity("float", "[N, 300]"), inputs=[{"name": "x", "features": each}])
        for each in (features, features[::-1])
    )
    assert differences(wide, wide) == []
    assert "too many to record" in differences(wide, swapped)[0]


@pytest.mark.parametrize(
    ("write", "text", "words"),
    [
        (write_text_model, {}, None),
        (write_text_model, {"promptText": "a "}, "prompt was '', and would be 'a '"),
        (with_truncate_dim, {}, "truncate_dim was not set, and would be 1"),
    ],
)
def test_a_contract_of_the_first_release_had_no_prompt_and_no_truncate_dim(
    tmp_path, write, text, words
):
    def contract(folder, write, text):
        write(folder)
        adapter = {"input": {"text": text}, "output": {"embedding": {"pooling": "Cls"}}}
        return Contract.unpack(record_contract(sources_at(folder, adapter=adapter)))

    old, new = contract(tmp_path / "a", write_text_model, {}), contract(tmp_path / "b", write, text)
    del old.models[0].adapter.meaning["prompt"], old.models[0].adapter.meaning["truncate_dim"]

    assert list(breaks(old, new)) == ([f"Model 'm': the adapter's {words}."] if words else [])
    assert bool(list(breaks(old.summary(), new))) == bool(words)


def test_a_hundred_inputs_are_recorded_in_detail(tmp_path):
    names = [f"feature_{number}" for number in range(100)]
    inputs = ", ".join(f"float[N, 1] {name}" for name in names)
    write_model(tmp_path, f"({inputs}) => (float[N, 1] y) {{ y = Sum({', '.join(names)}) }}")
    packed = record_contract(sources_at(tmp_path))
    assert len(packed) <= MAX_CONTRACT_BYTES
    assert len(Contract.unpack(packed).models[0].positions.inputs) == 100


def test_recording_runs_no_code_from_the_models_folder(tmp_path):
    write_model(tmp_path, PAIR)
    (tmp_path / "adapter.py").write_text("raise SystemExit")
    packed = record_contract(sources_at(tmp_path, adapter={"python": {"entrypoint": "adapter:A"}}))
    assert Contract.unpack(packed).models[0].adapter.input == "python"


def test_an_output_is_recorded_as_it_is_declared(tmp_path):
    regressor = "ai.onnx.ml.LinearRegressor<coefficients = [1.0], intercepts = [0.0]>"
    write_model(tmp_path, f"(float[N, 1] x) => (float[N] y) {{ y = {regressor}(x) }}")
    (model,) = Contract.unpack(record_contract(sources_at(tmp_path))).models
    assert model.positions.outputs[0].shape == [None]


def test_a_recorded_contract_keeps_its_form(tmp_path):
    write_model(tmp_path, PAIR)
    assert Contract.unpack(RECORDED) == Contract.unpack(record_contract(sources_at(tmp_path)))

"""What a bare model makes of a service that exists, and what is said to go."""

import json
from pathlib import Path

import pytest

from modelet.cli.deploy.changes import removals
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.errors import CheckFailed, InvalidSpec
from modelet.storage.digest import digest_of
from tests.support.adapters import (
    ECHO,
    write_json,
    write_sentiment_model,
    write_steps,
    write_text_model,
)
from tests.support.models import constant, padded, write_model
from tests.support.resources import a_service, several

ADDS_TWO = {
    "name": "two",
    "request": {"instances": [1]},
    "expect": {"response": {"predictions": [3]}},
}
IN_A_BUCKET = {"uri": "s3://models/iris", "storage": {"secretName": "s3"}}


@pytest.fixture
def over(tmp_path):
    """The spec that results."""

    def over(live, target, **options):
        (service,) = make_plan(
            str(target), DeployOptions(name="iris", **options), tmp_path, live
        ).services
        return service.resource["spec"]

    return over


@pytest.fixture
def new(tmp_path):
    return write_model(tmp_path, constant(2), "new.onnx")


def test_only_the_files_of_the_model_change(over, new):
    kept = {
        "name": "flowers",
        "checks": [ADDS_TWO],
        "signatures": [{"name": "s", "outputs": [{"name": "sum", "node": "y"}]}],
        "inference": {"maxBatchSize": 8},
    }
    old = {"file": "a.onnx", "digest": "sha256:" + "0" * 64, "format": "SavedModel"}
    live = a_service(model=kept | old, replicas=3, auth={"bearerTokens": {"secretName": "t"}})

    spec = over(live, new)

    assert spec["model"].pop("uri").startswith("configmap://iris-upload-")
    assert spec == live["spec"] | {"model": kept | {"digest": digest_of(new), "format": "ONNX"}}


def test_a_model_that_fails_the_services_checks_is_refused_here(over, tmp_path):
    with pytest.raises(CheckFailed, match=r"(?s)Check 'two'.*iris exists.*deploy a file"):
        over(a_service(model={"checks": [ADDS_TWO]}), write_model(tmp_path, constant(5)))


def test_a_file_that_the_service_names_must_be_beside_the_model_and_goes_along(over, new):
    live = a_service(model={"checksFile": "checks.json"})
    with pytest.raises(InvalidSpec, match=r"no file 'checks\.json'"):
        over(live, new)

    Path("checks.json").write_text(json.dumps([ADDS_TWO]))

    assert over(live, new)["model"]["file"] == "new.onnx"


def test_a_login_stays_while_any_model_needs_it(over, new):
    canary = {"percent": 5, "model": {"uri": "s3://models/next"}}

    assert "storage" not in over(a_service(**IN_A_BUCKET), new)
    assert over(a_service(**IN_A_BUCKET), new, to="s3://b")["storage"] == {"secretName": "s3"}
    assert over(a_service(**IN_A_BUCKET), new, to="s3://b", secret="b")["storage"] == {
        "secretName": "b"
    }
    spec = over(a_service(**IN_A_BUCKET, canary=canary), new)
    assert (spec["storage"], spec["canary"]) == ({"secretName": "s3"}, canary)


@pytest.mark.parametrize(
    ("target", "left"),
    [
        ("new.onnx", None),
        ("versions", {"latest": 2}),
        ("pvc://models/iris", {"latest": 2, "pollSeconds": 5}),
        ("pvc://models/iris.tar", {"latest": 2}),
        ("pvc://models/iris.onnx", None),
        ("configmap://iris", None),
    ],
)
def test_versions_stay_as_far_as_the_new_place_can_have_them(over, new, tmp_path, target, left):
    write_model(tmp_path / "versions/1", constant(1))
    live = a_service(uri="pvc://old/m", model={"versions": {"latest": 2, "pollSeconds": 5}})

    assert over(live, target)["model"].get("versions") == left


def test_a_model_that_cannot_be_read_here_keeps_the_format(over):
    live = a_service(model={"format": "SavedModel"})

    assert over(live, "pvc://models/next")["model"]["format"] == "SavedModel"
    assert over(live, "pvc://models/next.onnx")["model"]["format"] == "ONNX"


def test_of_several_models_the_one_of_that_name_is_replaced(over, new):
    first, second = over(several("first", "new"), new)["models"]

    assert first == {"name": "first", "uri": "pvc://models/m"}
    assert (second["name"], second["digest"]) == ("new", digest_of(new))
    with pytest.raises(InvalidSpec, match="'first', 'second', and none is named 'new'"):
        over(several("first", "second"), new)


def test_the_affinity_to_a_claim_goes_with_the_claim(over, new, tmp_path):
    large, larger = (write_model(tmp_path / n, padded(constant(n), 2**20)) for n in "12")
    live = a_service(pod={"labels": {"team": "a"}})
    held = live | {"spec": over(live, large)}

    assert over(held, large) == held["spec"]
    assert over(held, larger) == over(live, larger)
    assert over(held, new)["pod"] == {"labels": {"team": "a"}}


class TestAnAdapter:
    @pytest.fixture
    def model(self, tmp_path):
        return write_sentiment_model(tmp_path / "text")

    def live(self, *labels):
        output = {"classification": {"labels": list(labels), "topK": 1}}
        return a_service(model={"adapter": {"input": {"text": {}}, "output": output}})

    def test_it_stays_as_it_was_written(self, over, model):
        live = self.live("long", "short")

        assert over(live, model)["model"]["adapter"] == live["spec"]["model"]["adapter"]
        assert "adapter" not in over(a_service(), model)["model"]

    def test_the_same_model_again_changes_nothing(self, over, model):
        spec = over({}, model)

        assert over(a_service() | {"spec": spec}, model) == spec

    def test_one_that_the_models_files_contradict_needs_a_decision(self, over, model):
        live = self.live("good", "bad")

        def labels(**options):
            return over(live, model, **options)["model"]["adapter"]["output"]["classification"]

        with pytest.raises(InvalidSpec, match=r"labels is \['good', 'bad'\].*--replace-adapter"):
            labels()
        assert labels(keep_adapter=True)["labels"] == ["good", "bad"]
        assert labels(keep_adapter=False)["labels"] == ["long", "short"]

    def test_a_replacement_keeps_the_number_of_classes(self, over, model):
        adapter = over(self.live("good", "bad"), model, keep_adapter=False)["model"]["adapter"]

        assert adapter["output"]["classification"]["topK"] == 1


def embedder(folder, pooling="mean", **settings):
    write_steps(write_text_model(folder), "Normalize", pooling_mode=pooling)
    write_json(folder, "config_sentence_transformers.json", settings)
    return folder


def without_a_limit(folder):
    tokenizer = json.loads((embedder(folder, "cls") / "tokenizer.json").read_text())
    write_json(folder, "tokenizer.json", tokenizer | {"truncation": None})
    write_json(folder, "tokenizer_config.json", {})
    return folder


def with_another_output(folder):
    return write_text_model(folder, ECHO.replace("last_hidden_state", "vectors"))


def embedding_service(text=None, **embedding):
    adapter = {"input": {"text": text or {}}, "output": {"embedding": embedding}}
    return a_service(model={"adapter": adapter})


class TestAnEmbeddingAdapter:
    LIVE = embedding_service({"maxTokens": 64}, pooling="Mean", normalize=True)

    @pytest.mark.parametrize(
        ("write", "options", "words"),
        [
            (lambda at: embedder(at, "weightedmean"), {}, "pooling is 'Mean'.*weightedmean"),
            (lambda at: embedder(at, ["cls", "mean"]), {}, "pooling is 'Mean'.*cls and mean"),
            (lambda at: embedder(at, truncate_dim=1), {}, "normalize is True.*truncate_dim 1"),
            (without_a_limit, {}, "embedding.pooling.*do not confirm.*Set maxTokens"),
            (write_text_model, {}, "embedding.pooling.*do not confirm.*set pooling"),
            (with_another_output, {}, "embedding.pooling.*describe no embedding"),
            (embedder, {"load": False}, "embedding.pooling.*was not loaded"),
        ],
    )
    def test_settings_that_the_new_model_does_not_bear_out_need_a_decision(
        self, over, tmp_path, write, options, words
    ):
        model = write(tmp_path / "new")

        with pytest.raises(InvalidSpec, match=f"{words}.*--keep-adapter"):
            over(self.LIVE, model, **options)
        kept = over(self.LIVE, model, keep_adapter=True, **options)
        assert kept["model"]["adapter"] == self.LIVE["spec"]["model"]["adapter"]

    def test_one_that_holds_only_preferences_needs_none(self, over, tmp_path):
        live = embedding_service({"truncate": True, "promptText": "a "})

        for load in (True, False):
            spec = over(live, embedder(tmp_path / "new", "weightedmean"), load=load)
            assert spec["model"]["adapter"] == live["spec"]["model"]["adapter"]

    def test_a_model_that_gets_it_is_not_said_to_take_only_tensors(
        self, over, tmp_path, caplog, capsys
    ):
        caplog.set_level("WARNING", "modelet.loading.adapter")
        model = write_text_model(tmp_path / "new")

        with pytest.raises(InvalidSpec) as refused:
            over(self.LIVE, model)
        over(self.LIVE, model, keep_adapter=True)

        assert "only tensors" not in f"{caplog.text} {capsys.readouterr().err} {refused.value}"

    @pytest.mark.parametrize("prompt", [{"prompt": "query"}, {"promptText": "a "}])
    def test_a_replacement_keeps_preferences_and_names_changes(
        self, over, tmp_path, capsys, prompt
    ):
        live = embedding_service({"maxTokens": 64, "truncate": True, **prompt}, pooling="Mean")
        model = embedder(tmp_path / "new", "cls", prompts={"query": "it "})

        assert over(live, model, keep_adapter=False)["model"]["adapter"] == {
            "input": live["spec"]["model"]["adapter"]["input"],
            "output": {"embedding": {"pooling": "Cls", "normalize": True}},
        }
        assert (
            "The adapter changes: adapter.output.embedding.pooling was 'Mean', and is now 'Cls'; "
            "adapter.output.embedding.normalize was unset, and is now True."
        ) in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("write", "key"), [(embedder, "prompt"), (write_sentiment_model, "promptText")]
    )
    def test_a_prompt_that_no_longer_applies_goes_and_is_named(
        self, over, tmp_path, capsys, write, key
    ):
        live = embedding_service({"truncate": True, key: "query"})

        spec = over(live, write(tmp_path / "new"), keep_adapter=False)

        assert spec["model"]["adapter"]["input"]["text"] == {"maxTokens": 64, "truncate": True}
        assert f"text.{key} was 'query', and is now unset" in capsys.readouterr().err

    def test_it_is_not_replaced_from_a_model_that_is_not_loaded(self, over, tmp_path):
        for target, load in [(embedder(tmp_path / "new"), False), ("pvc://models/new", True)]:
            with pytest.raises(InvalidSpec, match=r"--replace-adapter.*cannot apply"):
                over(self.LIVE, target, keep_adapter=False, load=load)


def test_each_setting_that_goes_is_named_and_none_that_only_changes():
    other = ADDS_TWO | {"name": "other"}
    live = a_service(
        model={"checks": [other, ADDS_TWO]},
        annotations={"team": "a"},
        replicas=3,
        gpu={},
        pod={"tolerations": [{"key": "a"}, {"key": "b"}], "env": [{"name": "A", "value": "1"}]},
    )
    pod = {"tolerations": [{"key": "b"}], "env": [{"name": "A", "value": "2"}]}
    written = a_service(uri="s3://models/next", model={"checks": [ADDS_TWO]}, pod=pod)
    result = written | {"spec": written["spec"] | {"replicas": 1}}

    assert removals(live, result, written=written) == [
        "metadata.annotations.team",
        "spec.model.checks[other]",
        "spec.replicas",
        "spec.gpu",
        "spec.pod.tolerations[0]",
    ]

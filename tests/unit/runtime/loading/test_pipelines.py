"""Pipelines are checked against their models at load, and again when a version changes."""

import asyncio
import shutil

import httpx
import numpy as np
import pytest

from modelet.errors import CheckFailed, InvalidSignature, InvalidSpec, VersionNotFound
from modelet.loading.pipelines.inputs import renamed
from modelet.loading.versions.manager import ModelManager
from modelet.serving.signature import Input
from modelet.spec.pipeline import Pipeline
from modelet.storage import versions as stored_versions
from modelet.tensors import TensorSpec
from tests.support import tables
from tests.support.adapters import write_sentiment_model
from tests.support.documents import try_openapi
from tests.support.in_process import run_and_settle, serve_models, sources_at
from tests.support.models import DENSE, constant, identity, write_model
from tests.support.pipelines import ADD, chain, pipeline, predict, serve_graphs, step

RENAMED = "(float[N] x) => (float[N] z) { z = Identity(x) }"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            chain("whole", "one"),
            "output 'y' of step 'whole' (model 'whole', version 1) is int64 of shape [any], but "
            "input 'x' of step 'one' (model 'one', version 1) must be float32 of shape [any]",
        ),
        (chain("wide", "dense"), "shape [any, 3], but input 'x' of step 'dense'"),
        (
            chain("renamed", "one"),
            "input 'x' of step 'one' (model 'one', version 1) is from 'renamed.y', but signature "
            "'serving_default' of step 'renamed' (model 'renamed', version 1) gives 'z'",
        ),
        (chain("renamed"), "its output 'y' is from 'renamed.y'"),
        (chain("sum"), "has the input 'x', but signature 'serving_default' takes 'a', 'b'"),
        (pipeline(step("sum", a="request.a"), y="sum.y"), "lacks the input 'b'"),
        (
            pipeline(step("one", signature="other", x="request.x"), y="one.y"),
            "step 'one' (model 'one', version 1) cannot be called. Model 'one' has no signature",
        ),
        (
            pipeline(
                step("one", x="request.x"), step("whole", x="request.x"), a="one.y", b="whole.y"
            ),
            "request.x feeds input 'x' of step 'whole' (model 'whole', version 1), which is int64 "
            "of shape [any], and input 'x' of step 'one'",
        ),
    ],
)
def test_ends_that_do_not_fit_are_both_named(tmp_path, given, words):
    graphs = {
        "one": constant(1),
        "whole": identity("int64"),
        "wide": identity("float", "[N, 3]"),
        "dense": DENSE,
        "renamed": RENAMED,
        "sum": ADD,
    }
    used = {each["model"]: graphs[each["model"]] for each in given["steps"]}

    with pytest.raises(InvalidSignature, match=r"^In pipeline 'p', ") as refusal:
        serve_graphs(tmp_path, given, **used)

    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("pipelines", "words"),
    [
        ([chain("absent")], "names the model 'absent', but the service has 'one', 'p'"),
        ([chain("q"), chain("p", name="q")], "'p' -> 'q' -> 'p' feed each other"),
        ([chain("one", name="one")], "two models named 'one'"),
    ],
)
def test_names_and_cycles_are_checked_among_all_that_is_served(tmp_path, pipelines, words):
    with pytest.raises(InvalidSpec) as refusal:
        serve_graphs(tmp_path, *pipelines, one=constant(1))

    assert words in str(refusal.value)


def test_a_size_that_only_a_request_can_tell_is_checked_then(tmp_path):
    client = serve_graphs(
        tmp_path, chain("any", "dense"), any=identity("float", "[N, M]"), dense=DENSE
    )

    assert predict(client, instances=[[1, 2]]).json() == {"predictions": [[21]]}
    refusal = predict(client, instances=[[1, 2, 3]]).json()["error"]
    assert "step 'dense'" in refusal
    assert "got shape [1, 3]" in refusal


def test_a_step_that_expects_its_models_adapter_is_told_that_none_runs(tmp_path):
    write_sentiment_model(tmp_path)
    model = {"name": "m", "uri": str(tmp_path), "adapter": {"input": {"text": {}}}}

    with pytest.raises(InvalidSignature, match="would skip its model's adapter"):
        serve_models(model, pipelines=[pipeline(step("m", text="request.text"), y="m.logits")])


def test_an_adapter_is_skipped_only_by_a_step_that_names_a_signature(tmp_path):
    """Its tensors fit either way."""
    adapter = {"output": {"embedding": {"pooling": "None", "normalize": True}}}
    graph = identity("float", "[N, 2]"), {"adapter": adapter}
    named = pipeline(step("m", signature="serving_default", x="request.x"), y="m.y")

    with pytest.raises(InvalidSignature, match="set the step's signature to 'serving_default'"):
        serve_graphs(tmp_path, chain("m"), m=graph)
    client = serve_graphs(tmp_path, named, m=graph)

    assert predict(client, instances=[[3, 4]]).json() == {"predictions": [[3, 4]]}


def test_examples_can_reach_an_input_that_has_no_features_as_a_savedmodels_has_none():
    stored = Input("inner", TensorSpec("inner:0", np.dtype(np.float32), (None,)), features=())

    assert renamed(stored, "x").features == ("x",)


def test_a_python_model_is_refused_before_it_is_loaded(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit")
    model = {"name": "m", "uri": str(tmp_path), "entrypoint": "model:M"}

    with pytest.raises(InvalidSpec, match="is Python and takes items"):
        serve_models(model, pipelines=[chain("m")])


class TestTableModels:
    @pytest.fixture
    def trees(self, tmp_path):
        path = tables.save(tables.lightgbm_classifier(), tmp_path / "trees/model.txt")
        return {"name": "trees", "uri": str(path)}

    @staticmethod
    def by_column(**changes):
        names = (*tables.NUMBERS, *tables.CATEGORIES)
        sources = {name: f"request.{name}" for name in names} | changes
        inputs = {name: source for name, source in sources.items() if source}
        return step("trees", signature="predict_proba", **inputs)

    def test_columns_come_by_name_from_callers_and_from_steps(self, trees, tmp_path):
        grams = "(float[N] x) => (float[N] y) <float k = {1000}> { y = Mul(x, k) }"
        steps = step("grams", x="request.kg"), self.by_column(body_mass_g="grams.y")
        client = serve_models(
            trees,
            {"name": "grams", "uri": str(write_model(tmp_path, grams))},
            pipelines=[pipeline(*steps, scores="trees.predict_proba")],
        )
        frame = tables.penguins(as_categories=True)[0][:20].assign(body_mass_g=4500.0)
        assert frame.isna().any(axis=None)
        expected = tables.lightgbm_classifier().predict_proba(frame)
        sent = frame.drop(columns="body_mass_g").assign(kg=4.5)

        by_record = predict(client, instances=tables.records(sent)).json()["predictions"]
        as_csv = client.post(
            "/models/p/invocations",
            content=sent.to_csv(index=False),
            headers={"content-type": "text/csv"},
        )
        classes = client.post("/v1/models/p:classify", json={"examples": tables.records(sent)[:1]})

        np.testing.assert_allclose(by_record, expected)
        np.testing.assert_allclose(as_csv.json()["predictions"], expected)
        np.testing.assert_allclose(
            [score for _, score in classes.json()["results"][0]], expected[0]
        )

    @pytest.mark.parametrize(
        ("changes", "words"),
        [
            ({"island": None}, "lacks the column 'island'"),
            ({"isle": "request.isle"}, "has the input 'isle', but the model's columns are"),
            ({"island": "request.body_mass_g"}, "Give each a name of its own"),
        ],
    )
    def test_columns_that_do_not_fit_are_named(self, trees, changes, words):
        given = pipeline(self.by_column(**changes), y="trees.predict_proba")

        with pytest.raises(InvalidSignature, match=words):
            serve_models(trees, pipelines=[given])

    def test_models_that_share_rows_get_them_unrounded_and_must_agree_on_the_columns(
        self, tmp_path
    ):
        from lightgbm import LGBMRegressor
        from xgboost import XGBRegressor

        frame = tables.penguins()[0][tables.NUMBERS].dropna()
        mass = frame.pop("body_mass_g")
        models = {
            "single.json": XGBRegressor(n_estimators=2, n_jobs=1).fit(frame.add_prefix("_"), mass),
            "double.txt": LGBMRegressor(n_estimators=2, verbose=-1).fit(frame.to_numpy(), mass),
            "turned.json": XGBRegressor(n_estimators=2, n_jobs=1).fit(frame.iloc[:, ::-1], mass),
        }

        def serve(*files):
            paths = {
                name: tables.save(models[file], tmp_path / name / file)
                for name, file in zip("ab", files, strict=True)
            }
            both = pipeline(*(step(n, X="request.X") for n in "ab"), a="a.predict", b="b.predict")
            listed = ({"name": name, "uri": str(path)} for name, path in paths.items())
            return serve_models(*listed, pipelines=[both])

        (shared,) = serve("single.json", "double.txt").get("/v2/models/p").json()["inputs"]
        assert (shared["datatype"], shared["shape"]) == ("FP64", [-1, 3])
        with pytest.raises(InvalidSignature, match="with the columns 'flipper_length_mm', 'bill_d"):
            serve("single.json", "turned.json")

    def test_it_takes_whatever_rows_its_table_model_does(self, tmp_path):
        """Such as booleans, and a column too many or too few."""
        import pandas as pd
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder

        frame = pd.DataFrame({"zip": ["10", "20", "20"], "new": [True, True, False], "id": 0})
        columns = make_column_transformer((OneHotEncoder(), ["zip"]), ("passthrough", ["new"]))
        model = make_pipeline(columns, Ridge()).fit(frame, [1, 5, 20])
        flat = make_pipeline(make_column_transformer(("passthrough", ["new"])), Ridge())
        flat.fit(frame[["id", "new"]], [1, 5, 20])
        by_name = {name: f"request.{name}" for name in frame}
        client = serve_models(
            {"name": "m", "uri": str(tables.save(model, tmp_path / "m/model.skops"))},
            {"name": "flat", "uri": str(tables.save(flat, tmp_path / "flat/model.skops"))},
            pipelines=[
                pipeline(step("m", **by_name), y="m.predict"),
                pipeline(step("p", **by_name), name="outer", y="p.y"),
                pipeline(step("flat", X="request.X"), name="whole", y="flat.predict"),
            ],
        )

        for rows in (tables.records(frame), [{"zip": "20", "new": False, "note": "x"}]):
            for name, own in (("p", "m"), ("outer", "m"), ("whole", "flat")):
                expected = predict(client, own, instances=rows).json()["predictions"]
                assert predict(client, name, instances=rows).json() == {"predictions": expected}
        assert predict(client, "whole", inputs={"X": [[0, 0]]}).json()["outputs"] == expected
        assert try_openapi(client)["/v1/models/p:predict"]

    def test_a_transformers_columns_must_be_where_the_next_model_has_them(self, tmp_path):
        from sklearn.linear_model import LinearRegression
        from sklearn.preprocessing import StandardScaler

        frame = tables.penguins()[0][tables.NUMBERS].dropna()
        mass = frame.pop("body_mass_g")
        scaler = StandardScaler().set_output(transform="pandas").fit(frame)
        scaled = scaler.transform(frame)
        steps = step("a", signature="transform", X="request.X"), step("b", X="a.transform")

        def serve(trained_on):
            line = LinearRegression().fit(trained_on, mass)
            models = (
                {"name": name, "uri": str(tables.save(model, tmp_path / name / "model.skops"))}
                for name, model in (("a", scaler), ("b", line))
            )
            return line, serve_models(*models, pipelines=[pipeline(*steps, y="b.predict")])

        line, client = serve(scaled)
        answers = predict(client, instances=tables.records(frame.iloc[:3, ::-1])).json()
        np.testing.assert_allclose(answers["predictions"], line.predict(scaled[:3]))
        with pytest.raises(InvalidSignature, match=r"'bill length' as its column 0, .* 'b'.* 2"):
            serve(scaled.iloc[:, ::-1])


def check(expected):
    request = {"instances": [0]}
    return {"name": "zero", "request": request, "expect": {"response": {"predictions": [expected]}}}


class TestVersions:
    @pytest.fixture(autouse=True)
    def _folders(self, tmp_path, monkeypatch):
        monkeypatch.setattr(stored_versions, "_QUIET_SECONDS", 0)
        self.root = tmp_path
        self.publish("a", 1, constant(1))
        self.publish("b", 1, constant(10))

    def publish(self, model, version, graph):
        write_model(self.root / model / str(version), graph)

    def serve(self, *pipelines, **versions):
        versions = {"pollSeconds": 1e-9, **versions}
        models = ({"name": n, "uri": str(self.root / n), "versions": versions} for n in "ab")
        return serve_models(*models, pipelines=pipelines, gated=True)

    @staticmethod
    def answer(client, name="p"):
        return predict(client, name, instances=[0]).json()["predictions"][0]

    def test_a_polled_version_takes_over_in_each_pipeline_that_has_it(self):
        client = self.serve(chain("a", "b"), chain("p", name="outer"), chain("a", name="other"))
        catalog = client.manager.catalog
        before = {name: catalog.find(name).digest for name in ("p", "outer", "other")}
        self.publish("b", 2, constant(20))

        client.manager.poll()

        assert [self.answer(client, name) for name in ("p", "outer", "other")] == [21, 21, 1]
        assert [name for name in before if catalog.find(name).digest == before[name]] == ["other"]

    def test_a_request_keeps_the_versions_that_it_began_with(self):
        client = self.serve(chain("a", "b"))
        manager = client.manager
        first, old = manager.catalog.find("a").scheduler, manager.catalog.find("b")
        run_first = first.run

        async def swap_and_run(batcher, tensors):
            self.publish("b", 2, constant(20))
            await asyncio.to_thread(manager.poll)
            assert (manager.catalog.find("b").version, old.is_in_use) == (2, True)
            return await run_first(batcher, tensors)

        first.run = swap_and_run
        assert self.answer(client) == 11
        first.run = run_first
        manager.poll()
        assert self.answer(client) == 21
        assert manager.catalog.statuses("b", 1)[0].state == "END"

    @pytest.mark.parametrize(
        ("graph", "reason", "words"),
        [
            (identity("int64"), "InvalidSignature", "'x' of step 'b' (model 'b', version 2) must"),
            (constant(20), "CheckFailed", "Check 'zero' of pipeline 'p' failed: expected 11"),
        ],
    )
    def test_a_version_that_breaks_a_pipeline_takes_no_traffic_here_or_in_a_new_pod(
        self, graph, reason, words
    ):
        given = chain("a", "b", checks=[check(11)])
        running = self.serve(given)
        self.publish("a", 2, constant(1))
        self.publish("b", 2, graph)

        running.manager.poll()

        for client in (running, self.serve(given)):
            catalog = client.manager.catalog
            assert (self.answer(client), self.answer(client, "b")) == (11, 10)
            assert (catalog.find("a").version, catalog.find("b").version) == (2, 1)
            (failed,) = catalog.statuses("b", 2)
            assert (failed.reason, words in failed.message) == (reason, True)
            assert not any(each.reason for each in catalog.statuses("a"))

    def test_a_refused_version_is_not_loaded_at_each_poll_and_a_good_one_follows_it(self):
        client, tried = self.serve(chain("a", "b")), []
        client.manager.before_serving.append(
            lambda model: tried.append((model.name, model.version))
        )
        self.publish("b", 2, RENAMED)
        for _ in range(3):
            client.manager.poll()
        self.publish("b", 3, constant(30))

        client.manager.poll()

        assert tried == [("b", 2), ("b", 3), ("p", 1)]
        assert self.answer(client) == 31

    def test_deleting_a_version_does_not_fall_back_to_one_that_does_not_fit(self, caplog):
        self.publish("b", 1, RENAMED)
        self.publish("b", 2, constant(20))
        client = self.serve(chain("a", "b"), latest=2)
        shutil.rmtree(self.root / "b/2")

        client.manager.poll()

        assert self.answer(client) == 21
        assert "Model 'b' serves on as it was. In pipeline 'p'" in caplog.text

    def test_a_step_that_names_its_version_keeps_it(self):
        pinned = pipeline(step("b", version=1, x="request.x"), y="b.y")
        client = self.serve(pinned, latest=2)
        for version in (2, 3):
            self.publish("b", version, constant(version))
            client.manager.poll()

        assert (self.answer(client), self.answer(client, "b")) == (10, 2)
        assert "needs version 1" in client.manager.catalog.statuses("b", 3)[0].message
        with pytest.raises(VersionNotFound, match="step 'b' needs version 9 of model 'b'"):
            self.serve(pipeline(step("b", version=9, x="request.x"), y="b.y"))

    def test_with_no_version_that_passes_the_start_fails_for_the_newest(self):
        self.publish("b", 2, constant(20))

        with pytest.raises(CheckFailed, match=r"expected 5 at .*, but got 21"):
            self.serve(chain("a", "b", checks=[check(5)]))

    def test_checks_are_refused_where_they_would_change_a_serving_models_state(self):
        def give_state(model):
            model.ordered.batcher.runner.has_state = True

        given = Pipeline.parse(chain("m", checks=[check(1)]))
        manager = ModelManager(gpu=None, pipelines=[given], before_serving=[give_state])

        with pytest.raises(InvalidSpec, match="has a model with state"):
            manager.apply(sources_at(self.root / "a", versions={"pollSeconds": 1}))

    def test_checks_run_beside_callers_requests_to_the_steps_that_stay(self):
        client = self.serve(chain("a", "b", checks=[check(11)]))
        self.publish("b", 2, constant(10))

        async def run():
            caller = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
            polling = asyncio.create_task(asyncio.to_thread(client.manager.poll))
            while not polling.done():
                reply = await caller.post("/v1/models/p:predict", json={"instances": [5]})
                assert reply.json() == {"predictions": [16]}

        run_and_settle(run())

        assert client.manager.catalog.find("p").steps[1].model.version == 2

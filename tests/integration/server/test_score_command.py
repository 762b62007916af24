"""`modelet score` gives the library's own answers, here and on a running service."""

import csv
import json
import logging
import resource
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from modelet.cli.score import files, retries
from modelet.errors import ModeletError
from tests.support import tables
from tests.support.cli import modelet
from tests.support.mlflow import PRICES
from tests.support.models import DENSE, TEMPERED, write_model
from tests.support.server import MODELET, serving
from tests.support.waiting import eventually

TOKEN = "a-token-for-tests"
ORDERS = "id,price,count,sku\n=1+1,2.5,3,007\n-5,-1.25,2,NA\n"
FORMATS = ["csv", "jsonl", "parquet"]
DOUBLER = """
from modelet import Model
from modelet.adapters import Adapter

class Around(Adapter):
    def to_tensors(self, item, context):
        return [[[float(item["a"]), 0]]]

    def from_tensors(self, outputs, context):
        return {"twice": 2 * float(outputs[0][0, 0])}

class Whole(Model):
    def predict(self, items):
        return [{"twice": 2 * float(item["a"])} for item in items]
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tables.save(tables.pipeline(), folder / "penguins/1/model.joblib")
    for name, graph in {"prices": PRICES, "dense": DENSE, "tempered": TEMPERED}.items():
        write_model(folder / name / "1", graph)
    lookup = "(int64[N] at) => (float[N] y) <float[2] table = {5, 6}> { y = Gather(table, at) }"
    write_model(folder / "lookup/1", lookup)
    return folder


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "tokens").write_text(TOKEN)
    with serving(folder / "log", models, "--allow-pickle", "--tokens", folder / "tokens") as server:
        yield server


@pytest.fixture
def score(server, tmp_path, monkeypatch):
    """On the server. The input is a path, or a CSV's text. Gives the output's path."""
    monkeypatch.setenv("MODELET_TOKEN", TOKEN)

    def score(model, source, *flags, to="csv", url=server.url):
        if isinstance(source, str):
            source = written(tmp_path / "in.csv", source)
        output = tmp_path / f"out.{to}"
        modelet("score", model, source, "-o", output, "--url", url, *flags)
        return output

    return score


def written(path, text):
    path.write_text(text)
    return path


def save(frame, path):
    if path.suffix == ".jsonl":
        return written(path, "".join(json.dumps(each) + "\n" for each in tables.records(frame)))
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return path


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    return list(csv.DictReader(lines) if path.suffix == ".csv" else map(json.loads, lines))


def failure(call, *arguments, **options):
    with pytest.raises(ModeletError) as raised:
        call(*arguments, **options)
    return str(raised.value)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gets_the_pipelines_own_answers_in_order(score, tmp_path, kind, to):
    frame, _ = tables.penguins()
    ids = [f"{row:03}" for row in range(len(frame))]
    source = save(frame.assign(id=ids), tmp_path / f"in.{kind}")

    rows = rows_of(score("penguins", source, "--keep", "id", to=to))

    expected = zip(ids, tables.pipeline().predict(frame), strict=True)
    assert rows == [{"id": name, "predict": label} for name, label in expected]


def test_here_it_writes_what_it_does_on_a_service_and_names_the_classes(score, models, tmp_path):
    frame, flags = tables.penguins()[0], ("--signature", "predict_proba")
    source, here = save(frame, tmp_path / "in.csv"), tmp_path / "here.csv"

    result = modelet("score", models / "penguins", source, "-o", here, "--allow-pickle", *flags)

    assert "Scored 344 rows into" in result.stderr
    assert here.read_text() == score("penguins", source, *flags).read_text()
    for index, label in enumerate(tables.pipeline().classes_):
        scores = [float(row[f"predict_proba.{label}"]) for row in rows_of(here)]
        assert scores == pytest.approx(tables.pipeline().predict_proba(frame)[:, index], abs=1e-12)


def test_a_spreadsheets_export_gives_the_clean_files_output(score, tmp_path, caplog):
    frame, flags = tables.penguins()[0], ("--signature", "predict_proba", "--keep", "bill length")
    clean = score("penguins", save(frame, tmp_path / "clean.csv"), *flags).read_text()
    shouting = frame.rename(columns=lambda name: f"{name.upper()} ")
    lines = shouting.to_csv(sep=";", decimal=",", index=False).splitlines()
    export = tmp_path / "export.CSV"
    export.write_text("\r\n".join(["Penguins;;", *lines[:9], ";;;;;", *lines[9:]]), "utf-16")

    assert score("penguins", export, *flags).read_text() == clean
    assert "get no answer: 1." in caplog.text


def test_text_stays_text_and_numbers_stay_numbers(score):
    flags = ("--keep", "id", "--keep", "price", "--keep", "count")

    assert score("prices", ORDERS, *flags).read_text() == (
        'id,price,count,total,item\n\'=1+1,2.5,3,7.5,"007"\n-5,-1.25,2,-2.5,NA\n'
    )
    for to in ("jsonl", "parquet"):
        assert rows_of(score("prices", ORDERS, *flags, to=to)) == [
            {"id": "=1+1", "price": 2.5, "count": 3, "total": 7.5, "item": "007"},
            {"id": "-5", "price": -1.25, "count": 2, "total": -2.5, "item": "NA"},
        ]


def test_a_row_that_has_only_its_id_is_scored(score):
    header = ",".join(["id", *tables.penguins()[0]])

    assert len(rows_of(score("penguins", f"{header}\n7,,,,,,\n"))) == 1


def test_what_may_surprise_is_said(score, caplog):
    assert score("dense", "a,id,b\n1,7,2\n", "--keep", "id").read_text() == "id,y\n7,21.0\n"
    assert "gets them in this order: 'a', 'b'." in caplog.text
    assert score("dense", "1,2\n", "--no-header").read_text() == "y\n21.0\n"
    assert rows_of(score("prices", "price,count,sku\n1,1, a\n"))[0]["item"] == " a"
    assert "Line 2, column 'sku' has spaces around 'a'." in caplog.text


def test_tensors_come_as_lists_and_parquet_keeps_its_types(score, tmp_path):
    when = pa.array([1_700_000_000_123_456_789], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"at": when, "x": [[1, 3]], "t": [[2]]}), tmp_path / "in.parquet")

    table = pq.read_table(score("tempered", tmp_path / "in.parquet", "--keep", "at", to="parquet"))

    assert table["at"].combine_chunks() == when
    assert table["scaled"].combine_chunks() == pa.array([[0.5, 1.5]], pa.list_(pa.float32()))
    lists = written(tmp_path / "in.jsonl", "[1, 2]\n\n[3, 4]\n")
    assert rows_of(score("dense", lists, to="jsonl")) == [{"y": [21]}, {"y": [43]}]


@pytest.mark.parametrize(
    "fields", [{"adapter": {"python": {"entrypoint": "code:Around"}}}, {"entrypoint": "code:Whole"}]
)
def test_an_adapter_or_a_python_model_gets_each_row_as_an_object(tmp_path, fields):
    write_model(tmp_path / "model", DENSE)
    written(tmp_path / "model/code.py", DOUBLER)
    model = {"uri": "model", **fields}
    service = {"apiVersion": "serving.modelet.dev/v1", "kind": "InferenceService"}
    service |= {"metadata": {"name": "m"}, "spec": {"model": model}}
    source = written(tmp_path / "in.csv", "a\n" + "".join(f"{row}\n" for row in range(40)))

    modelet(
        "score", written(tmp_path / "m.json", json.dumps(service)), source, "-o", tmp_path / "o.csv"
    )

    assert rows_of(tmp_path / "o.csv") == [{"result.twice": f"{2 * row}.0"} for row in range(40)]


@pytest.mark.parametrize(
    ("kind", "where"), [("csv", "Line 2502"), ("jsonl", "Line 2501"), ("parquet", "Row 2501")]
)
def test_a_bad_row_is_named_and_an_earlier_output_stays(score, tmp_path, kind, where):
    import pandas as pd

    counts = [1.0] * 2500 + [1.5] + [2.5] * 600
    source = save(pd.DataFrame({"price": 1, "count": counts, "sku": "a"}), tmp_path / f"in.{kind}")
    earlier = written(tmp_path / "out.parquet", "earlier")

    message = failure(score, "prices", source, to="parquet")

    assert message.startswith(f"{source}: {where}, column 'count' must ")
    assert message.rstrip('."').endswith("1.5")
    assert (set(tmp_path.iterdir()), earlier.read_text()) == ({source, earlier}, "earlier")


def test_a_row_that_only_the_model_refuses_is_found(score):
    message = failure(score, "lookup", "at\n" + "1\n" * 70 + "2\n" + "0\n" * 30)

    assert "in.csv: Line 72: The model cannot run on " in message


@pytest.mark.parametrize(
    ("model", "name", "text", "flags", "words"),
    [
        ("prices", "in.csv", "price,count\n1,2\n", (), "lacks the column 'sku'"),
        ("prices", "in.csv", "price,count,sku\n", (), "no rows to score"),
        ("prices", "in.csv", ORDERS, ("--keep", "idd"), "no column 'idd' to keep"),
        ("prices", "in.csv", ORDERS, ("--keep", "total"), "'total' is also an output"),
        ("prices", "in.csv", ORDERS, ("--signature", "x"), "has no signature 'x'"),
        ("prices", "in.csv", ORDERS, ("--allow-pickle",), "With --url no model is loaded"),
        ("prices", "in.jsonl", '\n{"price": 1,\n', (), "Line 2: It is not one JSON value"),
        (
            "prices",
            "in.jsonl",
            '{"price": 1, "count": 2}',
            (),
            "Line 1: The table lacks the column",
        ),
        ("prices", "in.parquet", ORDERS, (), "cannot be read as Parquet"),
        ("prices", "in.xlsx", ORDERS, (), "must end in .csv"),
        ("prices", "out.csv", ORDERS, (), "is the input, which would be lost"),
        ("dense", "in.jsonl", '{"a": 1, "b": 2}', (), "Write each row as a list"),
        ("tempered", "in.csv", "x,t\n1,2\n", (), "takes no table, but the tensors 'x', 't'"),
        ("absent", "in.csv", ORDERS, (), "There is no model 'absent'"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_file(
    score, tmp_path, model, name, text, flags, words
):
    source = written(tmp_path / name, text)

    assert words in failure(score, model, source, *flags)
    assert (list(tmp_path.iterdir()), source.read_text()) == ([source], text)


def test_a_link_to_the_input_is_no_output_either(score, tmp_path):
    (tmp_path / "out.csv").symlink_to(written(tmp_path / "in.csv", ORDERS))

    assert "is the input" in failure(score, "prices", tmp_path / "in.csv")


def test_without_pyarrow_the_message_says_what_to_install(score, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)

    assert "pip install 'modelet[tabular]'" in failure(score, "prices", ORDERS, to="parquet")


@pytest.mark.parametrize("to", FORMATS)
def test_a_disk_with_no_room_leaves_no_output(score, tmp_path, to):
    rows = "".join(f"{row}.25,1,a\n" for row in range(2000))
    source = written(tmp_path / "in.csv", f"price,count,sku\n{rows}")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()  # The tests' own log is a file too.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        message = failure(score, "prices", source, to=to)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        logging.disable(logging.NOTSET)

    assert message.startswith(f"Cannot write {tmp_path}/out.{to}: File too large")
    assert list(tmp_path.iterdir()) == [source]


def test_the_token_comes_from_a_file_or_the_environment(score, server, tmp_path, monkeypatch):
    monkeypatch.delenv("MODELET_TOKEN")
    flags = ("--token-file", written(tmp_path / "token", f"{TOKEN}\n"))

    assert "Give its token in MODELET_TOKEN" in failure(score, "prices", ORDERS)
    assert score("prices", ORDERS, *flags, url=f"{server.url}/v1/models/prices:predict").exists()


@contextmanager
def in_front_of(server, intercept):
    """A proxy. `intercept` sees each body, and may give a status in place of the server's."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, content = body and intercept(body), b"{}"
            if not status:
                headers = dict(self.headers)
                reply = server.client.request(
                    self.command, self.path, content=body, headers=headers
                )
                status, content = reply.status_code, reply.content
            self.send_response(status)
            self.send_header("retry-after", "1")
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def counting(rows):
    return "a,b\n" + "".join(f"{row},0\n" for row in range(rows))


def test_requests_go_at_once_and_the_order_is_kept_when_the_first_is_last(score, server):
    everyone, others = threading.Barrier(4, timeout=60), threading.Semaphore(0)

    def intercept(body):
        everyone.wait()
        if b'\n"0","0"' not in body:
            return others.release()
        assert all(others.acquire(timeout=60) for _ in range(3))
        return None

    with in_front_of(server, intercept) as url:
        rows = rows_of(score("dense", counting(4096), url=url))

    assert [float(row["y"]) for row in rows] == list(range(4096))


@pytest.fixture
def pauses(monkeypatch):
    """Time passes only by them."""
    taken = []

    async def sleep(seconds):
        taken.append(seconds)

    monkeypatch.setattr(retries, "sleep", sleep)
    monkeypatch.setattr(retries, "monotonic", lambda: sum(taken))
    return taken


def test_it_backs_off_from_a_busy_service(score, server, pauses):
    statuses = iter([429, 429, 503, 502, 429, None])

    with in_front_of(server, lambda body: next(statuses)) as url:
        assert score("dense", counting(2), url=url).read_text() == "y\n0.0\n1.0\n"

    assert (len(pauses), pauses == sorted(pauses), pauses[0] > 1, pauses[-1] >= 3) == (
        5,
        *[True] * 3,
    )


def test_it_gives_up_on_one_that_stays_busy(score, server, pauses):
    with in_front_of(server, lambda body: 429) as url:
        message = failure(score, "dense", counting(2), url=url)

    assert "No request was answered for 300 s" in message
    assert "429 Too Many Requests" in message


@pytest.mark.parametrize("status", [413, 504])
def test_batches_shrink_to_what_the_service_can_take(score, server, status):
    with in_front_of(server, lambda body: status * (body.count(b"\n") > 200)) as url:
        rows = rows_of(score("dense", counting(500), url=url))

    assert [float(row["y"]) for row in rows] == list(range(500))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_run_that_is_stopped_leaves_no_file_and_showed_its_progress(server, tmp_path, stop):
    source, may_go_on = written(tmp_path / "in.csv", counting(2000)), threading.Event()
    token = written(tmp_path / "token", TOKEN)

    def intercept(body):
        return 500 if b'\n"1999"' in body and may_go_on.wait(60) else None

    with in_front_of(server, intercept) as url:
        command = [MODELET, "score", "dense", source, "-o", tmp_path / "out.jsonl", "--url", url]
        process = subprocess.Popen([*command, "--token-file", token], stderr=subprocess.PIPE)
        eventually(lambda: any(each.stat().st_size for each in tmp_path.glob(".*.partial")))
        process.send_signal(stop)
        said = process.communicate(timeout=60)[1].decode()
        may_go_on.set()

    assert (process.returncode, set(tmp_path.iterdir())) == (128 + stop, {source, token})
    assert "Scoring in.csv" in said
    assert "Traceback" not in said

"""CSV in requests and replies, on each route that has it."""

import pytest

from tests.support.documents import try_openapi
from tests.support.in_process import serve_in_process
from tests.support.mlflow import PRICES
from tests.support.models import DENSE, TEMPERED, identity, write_model

CSV = {"content-type": "text/csv"}
BOTH = {"content-type": "Text/CSV; charset=utf-8", "accept": "text/csv"}
ORDERS = "sku,note,count,price\n007,a,3,2.5\nNA,,2,-1.25\n=1+1,,1,0.1\n"
ANSWERS = 'total,item\n7.5,"007"\n-2.5,NA\n0.1,\'=1+1\n'
PREDICT = "/v1/models/prices:predict"
ROUTES = [PREDICT, "/v1/serving/prices", "/models/prices/invocations"]
GRAPHS = {
    "prices": PRICES,
    "dense": DENSE,
    "tempered": TEMPERED,
    "sum": "(float[N, 2] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
    "wide": identity("float", "[N, M]"),
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, graph in GRAPHS.items():
        write_model(folder / name / "1", graph)
    return serve_in_process(folder, inference={"maxBatchSize": 4096})


def refusal(reply):
    assert reply.status_code == 400, reply.text
    return reply.json().get("error") or reply.json()["message"]


@pytest.mark.parametrize("path", ROUTES)
def test_a_csv_gets_a_csv_when_it_asks_for_one(client, path):
    export = f"Orders;;;\r\n{ORDERS.replace(',', ';').replace('.', ',')};;;\r\n".encode("utf-16")

    for body in (ORDERS, export):
        reply = client.post(path, content=body, headers=BOTH)

        assert (reply.text, reply.headers["content-type"]) == (ANSWERS, "text/csv; charset=utf-8")


def test_otherwise_it_gets_the_routes_own_json(client):
    rows = [{"total": 7.5, "item": "007"}]
    body = "price,count,sku\n2.5,3,007\n"

    assert [client.post(path, content=body, headers=CSV).json() for path in ROUTES] == [
        {"predictions": rows},
        {"outputs": [[7.5], ["007"]]},
        {"predictions": rows},
    ]


@pytest.mark.parametrize(
    ("accept", "is_csv"),
    [
        ("text/csv", True),
        ("text/csv, */*", True),
        ("application/json;q=0.5, TEXT/CSV", True),
        ("application/json, text/csv", False),
        ("text/csv;q=0", False),
        ("text/csv;q=.", False),
        ("*/*", False),
    ],
)
def test_json_gets_a_csv_only_if_that_is_preferred(client, accept, is_csv):
    body = {"instances": [[0.1, 0]]}

    reply = client.post("/v1/models/dense:predict", json=body, headers={"accept": accept})

    assert reply.text == ("y\n0.1\n" if is_csv else '{"predictions":[[0.1]]}')


def test_json_that_is_called_a_csv_is_still_read_as_json(client):
    reply = client.post("/v1/models/dense:predict", content='{"instances": [[1, 2]]}', headers=CSV)

    assert reply.json() == {"predictions": [[21]]}


@pytest.mark.parametrize("rows", [1, 9000])
@pytest.mark.parametrize("path", ROUTES)
def test_a_bad_cell_is_named_by_line_and_column(client, path, rows):
    body = "A title\nsku,COUNT,price\n" + "a,1,2\n" * rows + "a,1.5,2\na,1,2\n"

    assert refusal(client.post(path, content=body, headers=CSV)) == (
        f"Line {rows + 3}, column 'COUNT' must be a whole number, but is the string \"1.5\"."
    )


def test_a_long_csv_keeps_its_rows_in_order(client):
    body = "a,b\n" + "".join(f"{row},1\n" for row in range(12_000))

    reply = client.post("/v1/serving/dense", content=body, headers=BOTH)

    assert reply.text.split() == ["y", *(f"{row + 10}.0" for row in range(12_000))]


def test_the_content_type_says_whether_numbers_are_a_header(client):
    def post(parameter):
        headers = {"content-type": f"text/csv{parameter}"}
        return client.post("/v1/models/dense:predict", content="1,2\n3,x\n", headers=headers)

    assert "may be a header or data" in refusal(post(""))
    assert "Line 2, column '2' must be a number" in refusal(post("; header=present"))
    assert "Line 2, column '1' must be a number" in refusal(post("; header=absent"))


@pytest.mark.parametrize("path", ROUTES)
def test_the_query_names_the_signature(client, path):
    reply = client.post(f"{path}?signature_name=other", content=ORDERS, headers=CSV)

    assert "has no signature 'other'" in refusal(reply)


def test_what_is_no_table_is_refused_by_name(client):
    def predict(model, **request):
        return refusal(client.post(f"/v1/models/{model}:predict", **request))

    as_csv = {"accept": "text/csv"}
    assert "takes no table" in predict("tempered", content="x,t\n1,2\n", headers=CSV)
    assert "no rows" in predict("prices", content="sku,count,price\n", headers=CSV)
    assert "Ask for JSON" in predict("sum", json={"inputs": [[1, 2]]}, headers=as_csv)
    assert "16385 columns" in predict("wide", json={"inputs": [[0] * 16385]}, headers=as_csv)


def test_the_columns_are_told(client):
    told = client.get("/v1/models/prices/columns").json()

    assert told["columns"][1:] == [
        {"name": "count", "type": "int64", "optional": False},
        {"name": "sku", "type": "string", "optional": False},
    ]
    assert told["outputs"][0] == {"name": "total", "type": "float64", "labels": None}
    assert client.get("/v1/models/tempered/columns").json()["takes"] == "tensors"


def test_openapi_has_the_routes_with_their_csv(client):
    url, paths = (
        "/openapi.json?model=dense",
        {"/v1/models/dense:predict", "/v1/serving", "/invocations"},
    )
    assert paths <= try_openapi(client, url).keys()

    for path in paths:
        operation = client.get(url).json()["paths"][path]["post"]
        assert "text/csv" in operation["requestBody"]["content"]
        assert "text/csv" in operation["responses"]["200"]["content"]

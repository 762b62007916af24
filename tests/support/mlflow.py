"""Requests for MLflow's `/invocations`, and what MLflow's own scoring server answered to each."""

import json

import pytest

from tests.support import tables
from tests.support.models import DENSE, write_model
from tests.support.paths import ROOT

RECORDED = ROOT / "tests/conformance/mlflow/answers.json"

JSON, CSV = "application/json", "text/csv"
PRICES = """(double[N] price, int64[N] count, string[N] sku) => (double[N] total, string[N] item) {
    many = Cast<to = 11>(count)
    total = Mul(price, many)
    item = Identity(sku)
}"""
# MLflow cannot give an ONNX model a data frame's text.
_GAPS = """(double[N] low, double[N] high) => (double[N] gap, double[N] both) {
    gap = Sub(high, low)
    both = Add(high, low)
}"""

COLUMNS = ["island", *tables.NUMBERS, "sex"]
PENGUINS = [
    ["Torgersen", 39.1, 18.7, 181.0, 3750.0, "male"],
    ["Biscoe", 46.1, None, 211.0, 4500.0, "female"],
    ["Atlantis", 51.3, 19.2, 193.0, 3650.0, "male"],
]
ORDERS = [[2.5, 3, "007"], [-1.25, 2, "b"]]


def save_models(folder):
    """The file of each, by name."""
    from sklearn.linear_model import Ridge

    frame = tables.penguins()[0][tables.NUMBERS].dropna().to_numpy()
    unnamed = Ridge().fit(frame[:, :2], frame[:, 2:])
    return {
        "penguins": tables.save(tables.pipeline(), folder / "penguins/1/model.joblib"),
        "unnamed": tables.save(unnamed, folder / "unnamed/1/model.joblib"),
        "prices": write_model(folder / "prices/1", PRICES),
        "gaps": write_model(folder / "gaps/1", _GAPS),
        "dense": write_model(folder / "dense/1", DENSE),
    }


def _forms(names, rows):
    records = [dict(zip(names, row, strict=True)) for row in rows]
    columns = {name: [each[name] for each in records] for name in names}
    lines = [",".join("" if cell is None else str(cell) for cell in row) for row in [names, *rows]]
    return {
        "split": {"dataframe_split": {"columns": names, "data": rows}},
        "split with an index": {
            "dataframe_split": {"columns": names, "data": rows, "index": [9, 8, 7][: len(rows)]}
        },
        "records": {"dataframe_records": records},
        "instances": {"instances": records},
        "inputs by column": {"inputs": columns},
        "CSV": "\n".join(lines) + "\n",
    }


def _requests():
    penguins, orders = _forms(COLUMNS, PENGUINS), _forms(["price", "count", "sku"], ORDERS)
    shuffled = _forms(["id", *COLUMNS[::-1]], [[7, *row[::-1]] for row in PENGUINS])
    lacking = _forms(COLUMNS[:-1], [row[:-1] for row in PENGUINS])
    mistyped = _forms(COLUMNS, [["Dream", "long", *PENGUINS[0][2:]]])
    pairs = [[39.5, 18.75], [46.25, 13.25]]
    bare = _forms(["a", "b"], pairs)
    by_position = {
        **{name: bare[name] for name in ("split", "records", "CSV")},
        "split with no columns": {"dataframe_split": {"data": pairs}},
        "instances": {"instances": pairs},
        "inputs": {"inputs": pairs},
    }
    by_model = {
        "penguins": {
            **penguins,
            **{f"{name}, shuffled": body for name, body in shuffled.items()},
            **{f"{name}, lacking a column": body for name, body in lacking.items()},
            **{f"{name}, mistyped": body for name, body in mistyped.items()},
            "inputs by row": {"inputs": penguins["records"]["dataframe_records"]},
            "inputs of one row": {"inputs": penguins["records"]["dataframe_records"][0]},
            "empty params": {**penguins["split"], "params": {}},
            "another key": {**penguins["split"], "client_request_id": "1"},
            "two forms": penguins["split"] | penguins["records"],
            "a list": penguins["records"]["dataframe_records"],
            "a split with no data": {"dataframe_split": {"columns": COLUMNS}},
            "a short row": {"dataframe_split": {"columns": COLUMNS, "data": [PENGUINS[0][:2]]}},
            "no JSON": (JSON, '{"inputs": '),
            "another content type": ("application/xml", "<a/>"),
        },
        "unnamed": by_position,
        "prices": {name: orders[name] for name in ("instances", "inputs by column")},
        "gaps": _forms(["high", "low"], pairs),
        "dense": {
            "inputs": by_position["inputs"],
            "instances": by_position["instances"],
            "inputs by name": {"inputs": {"x": pairs}},
            "instances by name": {"instances": [{"x": each} for each in pairs]},
            **{name: bare[name] for name in ("split", "records", "CSV")},
        },
    }
    for model, bodies in by_model.items():
        for name, body in bodies.items():
            if not isinstance(body, tuple):
                body = (CSV, body) if isinstance(body, str) else (JSON, json.dumps(body))
            yield f"{model}: {name}", (model, *body)


REQUESTS = dict(_requests())
"""The model, the content type and the body of each."""


def outcome(status, text):
    """What a client acts on."""
    if status == 415:
        return {"status": status}
    document = json.loads(text)
    return {"status": status, **{k: document[k] for k in document.keys() & _KEYS}}


_KEYS = {"predictions", "error_code"}


def approximately(value):
    """Another machine may train the models a little differently."""
    if isinstance(value, dict):
        return {key: approximately(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value

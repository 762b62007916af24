"""The forms that a table comes in, and the cells that each type of column takes."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from modelet.errors import BadRow, InvalidRequest
from modelet.protocols.json.codec import parse_object
from modelet.serving.cells import TableColumn
from modelet.serving.table import Block, Table
from modelet.tensors import MISSING_TEXT, STRING
from tests.support.pieces import in_pieces_of

NUMBER, WHOLE, SINGLE, FLAG = map(np.dtype, ("float64", "int64", "float32", "bool"))
COLUMNS = [
    TableColumn("age", NUMBER, takes_missing=True),
    TableColumn("home town", STRING, takes_missing=True),
    TableColumn("fare", NUMBER),
]
TABLE = Table(COLUMNS, [Block((0, 2)), Block((1,))])
NAMES = ["age", "home town", "fare"]
ROWS = [[30, "007", 7.25], [None, None, 8], [2.5, "NA", True]]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
BY_NAME = {name: [each[name] for each in RECORDS] for name in NAMES}
FORMS = {
    "rows": ROWS,
    "records": RECORDS,
    "records in another order, with more": [
        {"id": [], **dict(reversed(r.items()))} for r in RECORDS
    ],
    "columns": BY_NAME,
    "columns of lists": {name: [[cell] for cell in cells] for name, cells in BY_NAME.items()},
    "columns by label": {
        name: dict(sorted(zip("abc", cells, strict=True), reverse=name != "age"))
        for name, cells in BY_NAME.items()
    },
    "split": {"columns": ["id", *NAMES[::-1]], "data": [[0, *r[::-1]] for r in ROWS], "index": []},
    "tables": [{name: cells[part] for name, cells in BY_NAME.items()} for part in np.s_[:2, 2:]],
    "tables of records": [RECORDS[:1], RECORDS[1:]],
}


def read(table, value):
    return table.read(parse_object(json.dumps({"x": value}).encode(), packing=True)["x"])


def assert_is_the_table(tensors, copies=1):
    numbers, text = tensors
    np.testing.assert_array_equal(numbers, [[30, 7.25], [math.nan, 8], [2.5, 1]] * copies)
    assert numbers.dtype == NUMBER
    assert text.tolist() == [[b"007"], [MISSING_TEXT], [b"NA"]] * copies


def cell(value, dtype, *, as_text=False, **settings):
    table = Table([TableColumn("x", dtype, **settings)])
    by_row = table.read_records([{"x": value}], as_text=as_text)[0]
    np.testing.assert_array_equal(table.read_columns({"x": [value]}, as_text=as_text)[0], by_row)
    return by_row.item()


@pytest.mark.parametrize("size", [24, 2**17])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tensors(form, size):
    with in_pieces_of(size):
        assert_is_the_table(read(TABLE, FORMS[form]))


def test_text_is_read_by_the_type_of_its_column():
    rows = [("7.25", "007", " 30 "), ("8", "", ""), ("TRUE", "NA", "25e-1")]

    assert_is_the_table(TABLE.read_rows(rows, NAMES[::-1], as_text=True))


def test_arrays_are_columns():
    columns = {
        "age": np.array([30, math.nan, 2.5], np.float32),
        "home town": np.array([[b"007"], [MISSING_TEXT], [b"NA"]], object),
        "fare": np.array([7.25, 8, 1]),
    }

    assert_is_the_table(TABLE.read_columns(columns))


@pytest.mark.parametrize("size", [4096, 2**17])
def test_many_numbers_keep_their_columns(size):
    table = Table([TableColumn(name, NUMBER) for name in "abc"], [Block((2, 0)), Block((1,), True)])
    numbers = np.arange(3000).reshape(-1, 3) / 4
    forms = [
        numbers.tolist(),
        {"columns": ["c", "b", "a"], "data": numbers[:, ::-1].tolist()},
        dict(zip("abc", numbers.T.tolist(), strict=True)),
    ]

    with in_pieces_of(size):
        results = [*(read(table, form) for form in forms), table.read_matrix(numbers)]

    for pair, flat in results:
        np.testing.assert_array_equal(pair, numbers[:, [2, 0]])
        np.testing.assert_array_equal(flat, numbers[:, 1])


def test_a_long_integer_among_fractions_keeps_its_digits():
    table = Table([TableColumn("id", WHOLE), TableColumn("x", NUMBER)])

    ids, _ = read(table, [[2**53 + 1, 0.5]] * 1000)

    assert set(ids.flat) == {2**53 + 1}


@pytest.mark.parametrize("size", [64, 2**17])
@pytest.mark.parametrize("bad", ["cheap", None, math.nan, [1, 2], {"a": 1}, 10**400])
def test_a_bad_cell_is_told_by_row_and_column_in_every_form(bad, size):
    rows = [*ROWS * 7, [1, "x", bad], *ROWS]
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    columns = {name: [each[name] for each in records] for name in NAMES}
    forms = [rows, records, columns, {"columns": NAMES, "data": rows}, [records[:9], records[9:]]]

    for form in forms:
        with in_pieces_of(size), pytest.raises(BadRow, match=r"^Column 'fare' of rows\[21\] ") as e:
            read(TABLE, form)
        assert (e.value.row, e.value.column) == (21, "fare")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            [RECORDS[0], {"age": 1, "Fare": 2, "home town": ""}],
            r"rows\[1\] lacks .* 'fare'.*'Fare'",
        ),
        ({"age": [1], "fare": [1]}, "lacks the column 'home town'"),
        ({"columns": NAMES[1:], "data": [["x", 1]]}, "lacks the column 'age'"),
        ({"columns": [*NAMES, "age"], "data": [[1, "x", 1, 2]]}, "'age' twice"),
        ({"columns": NAMES, "data": [[1, "x"]]}, "has 2 values, but the header has 3"),
        ({"columns": "age", "data": ROWS}, "'columns' must be a list of names"),
        ({**BY_NAME, "fare": [1]}, "'age' has 3 and 'fare' has 1"),
        ({"age": {"0": 1}, "home town": {"1": "x"}, "fare": {"0": 1}}, "other row labels"),
        ([ROWS[0], [1, "x"]], r"rows\[1\] has 2 values.* 'age', 'home town', 'fare'"),
        (ROWS[0], "wrap it in a list"),
        ([RECORDS[0], ROWS[0]], r"rows\[1\] must be an object"),
        ([], "at least one row"),
        ({name: [] for name in NAMES}, "at least one row"),
        ("rows", "at least one row"),
    ],
)
def test_a_table_of_the_wrong_shape_is_refused(given, message):
    with pytest.raises(InvalidRequest, match=message):
        read(TABLE, given)


@pytest.mark.parametrize(
    ("value", "dtype", "settings", "expected"),
    [
        (3.0, WHOLE, {}, 3),
        (1, FLAG, {}, True),
        ("Infinity", NUMBER, {}, math.inf),
        (None, NUMBER, {"null_as": -1.0}, -1),
        (math.nan, STRING, {"takes_missing": True}, MISSING_TEXT),
        ("", STRING, {"takes_missing": True}, b""),
        ({"b64": "w6k="}, STRING, {}, "é".encode()),
        (b"\xfe", STRING, {"is_node": True}, b"\xfe"),
        (3, STRING, {"takes_integers": True}, b"3"),
        (True, STRING, {"takes_integers": True}, b"1"),
        ("", STRING, {"as_text": True}, b""),
        ("9007199254740993", WHOLE, {"as_text": True}, 2**53 + 1),
        ("3.0", WHOLE, {"as_text": True}, 3),
        ("False", FLAG, {"as_text": True}, False),
        ("-inf", NUMBER, {"as_text": True}, -math.inf),
        ("NA", NUMBER, {"as_text": True, "null_as": -1.0}, -1),
        ("", NUMBER, {"as_text": True, "null_as": -1.0}, -1),
    ],
)
def test_a_cell_that_has_one_meaning_is_taken(value, dtype, settings, expected):
    assert cell(value, dtype, **settings) == expected


@pytest.mark.parametrize(
    ("value", "dtype", "settings", "message"),
    [
        ("1", NUMBER, {}, "must be a number"),
        (7, STRING, {}, "must be text"),
        (True, STRING, {}, "must be text"),
        (1.5, STRING, {"takes_integers": True}, "must be text"),
        (1.5, WHOLE, {}, "must be a whole number"),
        (2, FLAG, {}, "must be true or false"),
        (2**63, WHOLE, {}, "int64 cannot hold"),
        (1e39, SINGLE, {}, "float32 cannot hold"),
        (None, WHOLE, {"takes_missing": True}, "is missing"),
        (None, SINGLE, {"is_node": True}, "set nullAs"),
        (b"\xfe", STRING, {}, "not UTF-8"),
        ("\ud800", STRING, {}, "neither UTF-8"),
        ("", NUMBER, {"as_text": True}, "is missing"),
        ("", SINGLE, {"as_text": True, "is_node": True}, "set nullAs"),
        *(
            (text, NUMBER, {"as_text": True}, "must be a number")
            for text in ("1_000", "1,5", "\u0661", "1e999", "0x10", "5%")
        ),
    ],
)
def test_any_other_cell_is_refused(value, dtype, settings, message):
    with pytest.raises(BadRow, match=message):
        cell(value, dtype, **settings)


def test_columns_with_no_names_go_by_position_and_never_by_the_order_of_keys():
    table = Table([TableColumn(None, NUMBER)] * 2, [Block((0, 1))], whole_name="input")
    forms = [
        [{"input": [1, 2]}],
        {"input": [[1, 2]]},
        [{"1": 2, "0": 1}],
        {"columns": ["a", "b"], "data": [[1, 2]]},
        {"columns": [0, 1], "data": [[1, 2]]},
    ]

    assert [read(table, form)[0].tolist() for form in forms] == [[[1, 2]]] * len(forms)
    with pytest.raises(InvalidRequest, match="takes 2 by position"):
        read(table, [{"a": 1, "b": 2}])
    with pytest.raises(InvalidRequest, match="out of order"):
        read(table, {"columns": [1, 0], "data": [[2, 1]]})
    with pytest.raises(InvalidRequest, match="has 3 columns"):
        table.locate(["id", "a", "b"])


def test_a_column_that_the_model_drops_takes_anything_or_nothing():
    table = Table([TableColumn("id", NUMBER, is_unused=True), COLUMNS[2]], [Block((0, 1))])

    for form in ([["x", 2]], [{"fare": 2, "other": 1}], {"fare": [2]}, {"fare": [2], "id": ["x"]}):
        np.testing.assert_array_equal(read(table, form)[0], [[math.nan, 2]])


def test_a_name_may_have_the_spaces_that_the_file_lost():
    column = replace(COLUMNS[2], name="a_b", spaces_as_underscores=True)
    table = Table([column])

    for form in ([{"a b": 2}], {"a b": [2]}, {"columns": ["a b"], "data": [[2]]}, [{"a_b": 2}]):
        assert read(table, form)[0].tolist() == [[2]]
    with pytest.raises(InvalidRequest, match="'a_b' twice"):
        read(table, {"a b": [1], "a_b": [2]})


def test_a_default_is_not_taken_beside_a_name_that_may_be_its_misspelling():
    table = Table([COLUMNS[2], TableColumn("tax", NUMBER, default=0.5)])

    for form in ([{"fare": 1}], {"fare": [1]}, {"columns": ["fare"], "data": [[1]]}, [[1]]):
        assert read(table, form)[1].tolist() == [[0.5]]
    with pytest.raises(BadRow, match="lacks the column 'tax'"):
        read(table, [{"fare": 1, "tux": 2}])

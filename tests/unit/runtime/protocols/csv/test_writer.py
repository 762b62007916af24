import csv
import io
import math

import pytest

from modelet.errors import InvalidRequest
from modelet.protocols.csv.writer import CsvWriter


def cells(columns, labels=None):
    return list(csv.reader(io.StringIO(CsvWriter(labels or {}).write(columns), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-"])
def test_text_that_a_spreadsheet_would_run_stays_text_in_cells_and_headers(text):
    assert cells({text: [text]}) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("text", ["NA", "007", "-1", "-12,5", 'a "b"', "a\nb", "a\rb", "a=1", ""])
def test_other_text_reads_back_as_it_was(text):
    assert cells({"x": [text]}) == [["x"], [text]]


def test_no_other_separator_starts_a_formula_and_leading_zeros_are_marked_as_text():
    assert CsvWriter({}).write({"x": ["a;=1", "a\t=1", "007"]}) == 'x\n"a;=1"\n"a\t=1"\n"007"\n'


def test_numbers_stay_numbers():
    values = [-1.5, -3, 1e-20, 2**63 - 1, 0.1 + 0.2, math.nan, None, True]

    assert CsvWriter({}).write({"x": values, "y": [0] * 8}).split(",0\n")[:-1] == [
        *("x,y\n-1.5", "-3", "1e-20", "9223372036854775807", "0.30000000000000004"),
        *("NaN", "", "true"),
    ]


def test_each_value_of_a_list_or_an_object_has_a_column():
    columns = {"p": [[0.25, 0.75]], "one": [[1]], "grid": [[[1, 2], [3, 4]]], "o": [{"a": 1}]}

    assert cells(columns, {"p": ["cat", "dog"]}) == [
        ["p.cat", "p.dog", "one", "grid.0.0", "grid.0.1", "grid.1.0", "grid.1.1", "o.a"],
        ["0.25", "0.75", "1", "1", "2", "3", "4", "1"],
    ]


@pytest.mark.parametrize("pieces", [[[[1], [1, 2]]], [[[1, 2]], [[1, 2, 3]]], [[1, {"a": 1}]]])
def test_rows_of_different_shapes_are_refused(pieces):
    writer = CsvWriter({})

    with pytest.raises(InvalidRequest, match="same shape in every row"):
        for values in pieces:
            writer.write({"x": values})

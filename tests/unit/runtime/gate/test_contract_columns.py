"""Rows come by name and by position, so a column must keep both."""

from dataclasses import replace

import pytest

from modelet.gate.contract.derive import contract_of
from modelet.gate.contract.diff import breaks
from modelet.loading.signatures.columns import with_table
from modelet.model import Column
from tests.support.in_process import manage
from tests.support.models import write_model

GRAPH = "(double[N, F] input, string[N, T] text) => (double[N, F] y) { y = Identity(input) }"
AGE, FARE = Column("age", "input", 0, True), Column("fare", "input", 1, False)
TOWN = Column("town", "text", 0, True)
UNNAMED = [replace(each, name=None) for each in (AGE, FARE, TOWN)]
TWO_INPUTS = "(float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"


@pytest.fixture(scope="module")
def contract(tmp_path_factory):
    """Of a model that says it has these columns."""
    model = manage(write_model(tmp_path_factory.mktemp("model"), GRAPH)).catalog.first

    def contract(columns):
        signature = with_table(model.ordered, columns)
        signatures = {signature.name: signature}
        return contract_of([replace(model, ordered=signature, signatures=signatures)])

    return contract


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ([replace(AGE, name="years"), FARE, TOWN], ["'age' is gone", "'years' is new"]),
        ([FARE, AGE, TOWN], ["another order: position 0 was 'age', and would be 'fare'"]),
        ([AGE, TOWN], ["'fare' is gone"]),
        ([AGE, FARE, TOWN, Column("tax", "input", 2, True)], ["'tax' is new"]),
        ([AGE, replace(FARE, node="text", index=1), TOWN], ["was float64, and would be string"]),
        ([replace(AGE, takes_missing=False), FARE, TOWN], ["'age' could be missing"]),
        (UNNAMED, ["'age', 'fare', 'town' is gone"]),
        ([AGE, replace(FARE, takes_missing=True), TOWN], []),
        ([AGE, FARE, replace(TOWN, is_unused=True)], []),
    ],
)
def test_what_breaks_a_tables_callers_is_said_once(contract, columns, words):
    found = list(breaks(contract([AGE, FARE, TOWN]), contract(columns)))

    assert len(found) == len(words), found
    assert all(word in each for word, each in zip(words, found, strict=True)), found


def test_columns_may_gain_names_but_not_change_in_number(contract):
    assert not list(breaks(contract(UNNAMED), contract([AGE, FARE, TOWN])))
    (found,) = breaks(contract(UNNAMED), contract(UNNAMED[::2]))
    assert "a row had 3 columns, and would have 2" in found


@pytest.mark.parametrize(
    ("shape", "is_table"), [("[N]", True), ("[N, 1]", True), ("[N, T]", False)]
)
def test_a_graphs_inputs_keep_their_order_if_they_are_columns(load, shape, is_table):
    def contract(*names):
        signatures = [{"name": "s", "inputs": [{"name": name} for name in names]}]
        return contract_of([load(TWO_INPUTS.replace("[N]", shape), signatures=signatures)])

    found = list(breaks(contract("a", "b"), contract("b", "a")))

    moved = "Model 'm': in signature 's', the inputs were 'a', 'b', and would be 'b', 'a'."
    assert found == [moved] * is_table

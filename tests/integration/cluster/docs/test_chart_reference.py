"""docs/reference/chart.md, which is generated."""

import pytest

from scripts.chart_reference import REFERENCE, Undocumented, current_reference, render_reference

COUNT = {"$ref": "#/definitions/count"}
SCHEMA = {
    "properties": {"part": {"properties": {"size": COUNT, "spare": COUNT}}},
    "definitions": {"count": {"type": "integer", "minimum": 1}},
}
VALUES = """\
# A part.
part:
  # How many, over
  # two lines. See docs/operations/install.md#upgrade.
  size: 2
"""


def test_it_is_current():
    assert REFERENCE.read_text() == current_reference(), "Run `make generate`."


def test_a_value_has_its_type_its_default_and_its_comment():
    reference = render_reference(f"{VALUES}  # More.\n  spare: 3\n", SCHEMA)

    assert "## `part`\n\nA part.\n" in reference
    meaning = "How many, over two lines. See [install](../operations/install.md#upgrade)."
    assert f"| `part.size` | integer, 1 or more | `2` | {meaning} |\n" in reference


@pytest.mark.parametrize("rest", ["", "  spare: 3\n"], ids=["no default", "no comment"])
def test_no_value_can_be_left_out(rest):
    with pytest.raises(Undocumented, match=r"part\.spare"):
        render_reference(VALUES + rest, SCHEMA)

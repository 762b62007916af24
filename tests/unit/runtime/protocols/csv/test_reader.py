"""A spreadsheet's export gives the rows of the clean file, or a message that names the cause."""

from io import BufferedReader, BytesIO

import pytest

from modelet.errors import InvalidRequest
from modelet.protocols.csv.fields import Field
from modelet.protocols.csv.reader import LONGEST_ROW, Sheet

FIELDS = [Field("island", "string"), Field("bill length", "float64"), Field("mass", "float64")]
UNNAMED = [Field(None, "float32")] * 3
CLEAN = "id,island,bill length,mass\n1,Île,39.1,3750\n2,007,,3800\n3,NA,-4.25,4250\n"
ROWS = [["Île", "39.1", "3750"], ["007", "", "3800"], ["NA", "-4.25", "4250"]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER = "id;island;bill length;mass\n"


def sheet_of(text, fields=FIELDS, **options):
    content = text.encode() if isinstance(text, str) else text
    return Sheet(BufferedReader(BytesIO(content)), fields, **options)


def read(text, fields=FIELDS, characters=10, **options):
    sheet = sheet_of(text, fields, **options)
    rows = [row for piece in sheet.pieces(characters) for row in piece.cells]
    return [[None if at is None else row[at] for at in sheet.places] for row in rows]


def refusal(*arguments, **options):
    with pytest.raises(InvalidRequest) as raised:
        read(*arguments, **options)
    return str(raised.value)


EXPORTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "Unicode text": GERMAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,,\n2") + ",,,\n\n",
    "a title": f"Penguins, 2009\n\n{CLEAN}",
    "a title that names a column": f"Mass;;;\n;;;\n{GERMAN}",
    "a title of two lines": f'"Penguins\nof 2009",,,\n{CLEAN}',
    "Excel's hint": f"sep=;\n{GERMAN}",
    "another letter case": CLEAN.replace("island,bill length", "ISLAND,Bill_Length"),
    "spaces in the header": CLEAN.replace("island,bill length,mass", " island ,bill length ,mass "),
    "a space after each separator": CLEAN.replace(",", ", ").replace("Île", '"Île"'),
    "a separator after each row": CLEAN.replace("\n", ",\n"),
    "a separator after the header": CLEAN.replace("\n", ",\n", 1),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_the_rows_of_the_clean_file(export):
    assert read(EXPORTS[export], allows_gaps=True) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "The CSV is empty."),
        (CLEAN.encode("cp1252"), "Line 2 is not UTF-8 text."),
        (CLEAN.encode("utf-16-le"), "Line 1 is not UTF-8 text."),
        (CLEAN.encode("utf-16")[:-1], "is not UTF-8 text."),
        (CLEAN.replace("mass", "mas"), "lacks the column 'mass'. It has: 'id', 'island', "),
        (GERMAN.replace("mass", "mas"), "Is it misspelled as 'mas'?"),
        (CLEAN.replace("id", "mass"), "The columns 'mass', 'mass' could each be 'mass'."),
        (CLEAN.replace("id", "MASS").replace("mass", "Mass"), "'MASS', 'Mass' could each be"),
        (CLEAN.replace("39.1", "39,1"), "Line 2 has 5 cells, but the table has 4 columns."),
        (CLEAN[:-8], "Line 4 has 3 cells, but the table has 4 columns."),
        (CLEAN.replace("007", '"007'), "Line 3 is not valid CSV: unexpected end of data."),
        (CLEAN + "Total,,34.85,11800\n", "Line 5 starts with 'Total', like a spreadsheet's row"),
        (CLEAN.replace("\n2", "\n,,,\n2"), "Line 3 has only separators"),
        (HEADER + "1;a;39;3.750\n", "Line 2, column 'mass' is 3.750, which may have a decimal"),
        (HEADER + "1;a;39;3,750\n", "Write it as 3,7500 or as 3750."),
        (HEADER + "1;a;39;3.750,5\n", "is 3.750,5, which has a thousands separator."),
        (GERMAN + "4;a;1;3.750\n", "Line 5, column 'mass' is 3.750, but the file's decimal mark"),
        (HEADER + "1;a;39.1;3,750\n", "is 3,750, but the file's decimal mark is '.'."),
    ],
)
def test_what_is_unclear_is_refused_by_its_cause(text, message):
    assert message in refusal(text)


def test_a_plain_fraction_shows_what_the_others_mean():
    assert read(HEADER + "1;1,5;1,234;0,5\n") == [["1,5", "1.234", "0.5"]]
    assert read(HEADER + "1;1,5;1.234;0.500\n") == [["1,5", "1.234", "0.500"]]


def test_lines_are_the_files_own():
    sheet = sheet_of('A title\n\nisland,bill length,mass\n"a\nb",1,2\n\nc,3,4\n')

    assert [piece.lines for piece in sheet.pieces()] == [[4, 7]]


def test_a_row_of_missing_values_is_one_with_quotes():
    assert read('island,bill length,mass\n"",,\n,,\n') == [["", "", ""]]
    assert read('mass\n1\n""\n2\n\n', FIELDS[2:]) == [["1"], [""], ["2"]]
    assert "Line 3 is empty" in refusal("mass\n1\n\n2\n", FIELDS[2:])


def test_text_keeps_its_spaces_as_a_model_may_have_learnt_them():
    assert read("mass,kind\n1, a\n", [Field("kind", "string")]) == [[" a"]]
    assert read("mass, kind\n1, a\n", [Field(" kind", "string")]) == [[" a"]]


def test_the_exact_name_wins_and_no_column_stands_in_for_two():
    fields = [Field("x"), Field("X")]

    assert read("X,x\n1,2\n", fields) == [["2", "1"]]
    assert "lacks the column 'X'" in refusal("x,y\n1,2\n", fields)


def test_a_default_is_not_taken_beside_a_column_that_may_be_meant_for_it():
    fields = [Field("a"), Field("scale", "float32", optional=True)]

    assert read("id,a\n7,1\n", fields, spare=["id"]) == [["1", None]]
    assert "misspelled as 'scal'" in refusal("a,scal\n1,2\n", fields)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a,b,c\n1.5,2,3\n", {}),
        ("Title;;\n\na;b;c\n1,5;2;3\n", {}),
        ("0,1,2\n1.5,2,3\n", {}),
        (",a,b,c\n0,1.5,2,3\n", {}),
        ("a,id,b,c\n1.5,7,2,3\n", {"spare": ["id"]}),
        ("a,b,c\n1.5,2,3\n", {"spare": ["a"]}),
        ("2,0,1\n3,1.5,2\n", {"has_header": True}),
        ("1,5;2;3\n", {"has_header": False}),
    ],
)
def test_a_model_with_no_names_gets_the_columns_by_position(text, options):
    assert read(text, UNNAMED, **options) == [["1.5", "2", "3"]]


def test_no_row_is_taken_for_such_a_models_header_and_no_column_is_guessed():
    assert "may be a header or data" in refusal("1.5,2,3\n4,5,6\n", UNNAMED)
    assert "may be a header or data" in refusal("1.5,,3\n4,5,6\n", UNNAMED)
    assert "may be a header or data" in refusal("0,1\n1,1\n", UNNAMED[:2])
    assert "exactly 3, by position. The table has 4" in refusal("id,a,b,c\n7,1,2,3\n", UNNAMED)
    assert "exactly 1, by position. The table has 2" in refusal("a,b\n1,5\n", UNNAMED[:1])


@pytest.mark.parametrize("cell", ["1,", '"\n",'])
def test_a_row_has_a_greatest_length(cell):
    row = cell * (LONGEST_ROW // len(cell) + 1)

    assert "Line 5 starts a row of over 1,048,576 characters" in refusal(CLEAN + row)

"""The kinds of file that are scored and written."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple

from modelet.cli.score.files.base import Holds, Reader, Wanted, Writer
from modelet.cli.score.files.csv import CsvInput, CsvOutput
from modelet.cli.score.files.json_lines import JsonLinesInput, JsonLinesOutput
from modelet.cli.score.service import Layout
from modelet.errors import ModeletError


class FileFormat(NamedTuple):
    reader: Callable[[BufferedReader, Wanted], Reader]
    writer: Callable[[BinaryIO, Layout], Writer]
    holds: Holds


def format_of(path: Path) -> FileFormat:
    match path.suffix.lower():
        case ".csv":
            return FileFormat(CsvInput, partial(CsvOutput, separator=","), "text")
        case ".tsv" | ".txt":  # A spreadsheet's "Unicode text" is a .txt with tabs.
            return FileFormat(CsvInput, partial(CsvOutput, separator="\t"), "text")
        case ".jsonl" | ".ndjson":
            return FileFormat(JsonLinesInput, JsonLinesOutput, "json")
        case ".parquet" | ".pq":
            if not find_spec("pyarrow"):
                raise ModeletError(
                    f"{path} needs pyarrow. Install it with: pip install 'modelet[tabular]'"
                )
            from modelet.cli.score.files.parquet import ParquetInput, ParquetOutput

            return FileFormat(ParquetInput, ParquetOutput, "arrow")
    raise ModeletError(
        f"The name of {path} must end in .csv, .tsv, .parquet or .jsonl, which tells its format. "
        "Save a workbook as 'CSV UTF-8', and unpack a compressed file."
    )

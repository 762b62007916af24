"""Compile each folder of .proto files in modelet.protos into a descriptor set beside it."""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).parents[1] / "runtime/modelet/protos"


def compile_folder(folder: Path, output: Path) -> None:
    arguments = [
        f"--proto_path={folder.parent}",
        f"--proto_path={files('grpc_tools') / '_proto'}",
        f"--descriptor_set_out={output}",
        "--include_imports",
        *map(str, sorted(folder.glob("*.proto"))),
    ]
    if protoc.main(["protoc", *arguments]):
        sys.exit(f"Cannot compile {folder}.")


def folders() -> list[Path]:
    return sorted({file.parent for file in PROTOS.glob("*/*.proto")})


if __name__ == "__main__":
    for each in folders():
        compile_folder(each, each.with_suffix(".binpb"))

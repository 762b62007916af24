"""Rewrites the generated files. Run it from the root of the repository."""

from modelet_operator.crd import generated_files

for path, text in generated_files().items():
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}")

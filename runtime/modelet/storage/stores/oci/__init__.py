"""oci://, by the distribution API that every registry speaks."""

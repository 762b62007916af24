"""The routes of MLflow's scoring server."""

from modelet.values import Dialect

INVOCATIONS = "/invocations"
DIALECT = Dialect(non_finite_as_words=False, float32_overflows=False)

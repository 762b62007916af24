"""Modelet's runtime. Its public Python interface is `modelet.spec`; the rest is internal."""

import os

# onnxruntime starts a telemetry client on import, so this cannot wait for the backend.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

"""SavedModels, on TensorFlow's graph runtime."""

import os

# TensorFlow reads these from the environment alone, so they are set before it is imported.
# Its failures all reach us as exceptions, and it would log each bad request again.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# It would pick these kernels on some processors only, and say so whatever the log level.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# Otherwise the first session's thread count would hold for every later one.
os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"

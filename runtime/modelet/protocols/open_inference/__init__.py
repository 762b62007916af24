"""The Open Inference protocol (v2), with Triton's extensions, over HTTP and gRPC.

`routes` and `grpc` only translate. What a request means is decided in the modules that they share.
"""

"""What a user of each other server would write to serve an ONNX file, with speed in mind.

Each adapter runs in its server's environment. BENCH_MODEL names the file.
"""

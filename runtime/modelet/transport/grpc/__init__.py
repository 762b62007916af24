"""gRPC, both server and client. HTTP/2 is left to nghttp2."""

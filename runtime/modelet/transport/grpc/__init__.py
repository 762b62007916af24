"""gRPC. The server leaves HTTP/2 to h2corn."""

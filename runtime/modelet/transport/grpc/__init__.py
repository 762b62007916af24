"""gRPC, on grpcio."""

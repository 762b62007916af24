"""What the protocols of embedding and reranking servers share."""

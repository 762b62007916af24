"""Cohere's routes for reranking. The first version is also Jina's."""

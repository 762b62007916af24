"""Embeddings and reranking on one core, beside Infinity and Sentence Transformers."""

"""OpenAI's routes for embeddings."""

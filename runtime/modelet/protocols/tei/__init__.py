"""The routes of Hugging Face's Text Embeddings Inference. Its `/health` is MLflow's too."""

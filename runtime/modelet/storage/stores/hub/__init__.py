"""hf://, by the API of Hugging Face."""

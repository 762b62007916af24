"""The OpenAPI 3.1 document, and what each protocol builds its part of it from."""

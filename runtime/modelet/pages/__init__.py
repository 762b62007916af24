"""The page where anyone can try a model, and the API reference. Browsers run `static/` as it is."""

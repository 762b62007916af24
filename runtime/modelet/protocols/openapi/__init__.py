"""Describes the HTTP routes of the loaded models, in OpenAPI 3.1 and in tfdeploy's Swagger 2.0."""

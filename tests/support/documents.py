"""Sends every example of a server's OpenAPI and Swagger documents back to it."""

import re

from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV2SpecValidator, OpenAPIV31SpecValidator

JSON = "application/json"


def try_openapi(client, url="/openapi.json"):
    """The bodies that were posted, by path."""
    document = client.get(url).json()
    OpenAPIV31SpecValidator(document).validate()
    posted = {}
    for path, item in document["paths"].items():
        if "get" in item:
            assert client.get(path).status_code == 200, path
            continue
        operation = item["post"]
        request = operation["requestBody"]["content"][JSON]
        reply = operation["responses"]["200"]["content"][JSON]
        shown = [each["value"] for each in request.get("examples", {}).values()]
        posted[path] = _post(client, path, operation, shown, request["schema"], reply["schema"])
    return posted


def try_swagger(client, url="/swagger.json"):
    document = client.get(url).json()
    OpenAPIV2SpecValidator(document).validate()
    posted = {}
    for path, item in document["paths"].items():
        operation = item["post"]
        (parameter,) = operation["parameters"]
        request = document["definitions"][parameter["schema"]["$ref"].rpartition("/")[2]]
        shown = [request["example"]] if "example" in request else []
        full = document["basePath"].rstrip("/") + path
        reply = operation["responses"]["200"]["schema"]
        posted[path] = _post(client, full, operation, shown, request, reply)
    return posted


def _post(client, path, operation, shown, request_schema, reply_schema):
    links = re.findall(r"\]\((/openapi/example\S+)\)", operation["description"])
    bodies = shown + [client.get(link).json() for link in links]
    assert bodies, f"{path} has no example"
    for body in bodies:
        reply = client.post(path, json=body)
        assert reply.status_code == 200, (path, str(body)[:300], reply.text)
        if body in shown:  # Validating a picture takes seconds.
            Draft202012Validator(request_schema).validate(body)
            Draft202012Validator(reply_schema).validate(reply.json())
    return bodies

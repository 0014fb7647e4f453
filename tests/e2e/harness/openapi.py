"""Holding a mock to its vendor's OpenAPI file.

The files are not part of the project. ABX_API_SPECS names the folder that has them; CONTRIBUTING.md lists them.
Without one, a warning in pytest's summary names what went unchecked.
"""

import functools
import json
import os
import re
import warnings
from pathlib import Path

import jsonschema
import yaml

FOLDER = Path(os.environ.get("ABX_API_SPECS") or Path(__file__).resolve().parents[3] / "../shared/api-specs")


def path_pattern(template):
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^/]+)", re.escape(template)))


def with_null_types(node):
    """OpenAPI 3.0's `nullable` and Swagger's `x-nullable`, as JSON Schema says it."""
    if isinstance(node, list):
        return [with_null_types(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {str(key): with_null_types(value) for key, value in node.items()}
    return {"anyOf": [node, {"type": "null"}]} if True in (node.get("nullable"), node.get("x-nullable")) else node


@functools.cache
def read(path):
    text = path.read_text()
    return with_null_types(json.loads(text) if path.suffix == ".json" else yaml.load(text, yaml.CSafeLoader))


def load_spec(name, lacking=()):
    """The Spec for a file in the folder, or None."""
    if (FOLDER / name).exists():
        return Spec(read(FOLDER / name), lacking)
    warnings.warn(f"NOT CHECKED against {name}: ABX_API_SPECS names no folder that has it", stacklevel=2)
    return None


class Spec:
    """lacking has the "METHOD /template" that the file is known to omit."""

    def __init__(self, document, lacking):
        self.document, self.lacking = document, lacking
        templates = sorted(document["paths"], key=lambda template: template.count("{"))
        self.paths = [(path_pattern(template), document["paths"][template]) for template in templates]

    def follow(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], self.document)
        return node

    def breaches(self, value, schema, what):
        validator = jsonschema.Draft4Validator(schema, resolver=jsonschema.RefResolver("", self.document))
        return [f"{what} at {error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)]

    def json_schema(self, message):
        message = self.follow(message)
        return message.get("schema") or message.get("content", {}).get("application/json", {}).get("schema")

    def check_query(self, request, parameters):
        known = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "query"}
        problems = [f"there is no parameter {name}" for name in request.query if name not in known]
        for name, parameter in known.items():
            schema = parameter.get("schema") or {key: parameter[key] for key in ("type", "enum") if key in parameter}
            if name in request.query:
                text, kind = request.query[name], self.follow(schema).get("type")
                value = text.split(",") if kind == "array" else text
                if kind in ("integer", "number", "boolean") and re.fullmatch(r"-?[\d.]+|true|false", text):
                    value = json.loads(text)
                problems += self.breaches(value, schema, name)
            elif parameter.get("required"):
                problems.append(f"the parameter {name} is missing")
        return problems

    def check(self, request, status, answer):
        """What is wrong with an exchange. answer is the JSON value, or None for any other body."""
        if f"{request.method} {request.template}" in self.lacking:
            return []
        item = next((item for pattern, item in self.paths if pattern.fullmatch(request.path)), {})
        if not (operation := item.get(request.method.lower())):
            return ["the file has no such operation"]
        parameters = [self.follow(entry) for entry in item.get("parameters", []) + operation.get("parameters", [])]
        problems = self.check_query(request, parameters)
        body = self.follow(operation.get("requestBody") or next((p for p in parameters if p["in"] == "body"), {}))
        if schema := self.json_schema(body):
            if request.is_json and request.body:
                problems += self.breaches(request.json, schema, "the request")
            elif body.get("required") and request.is_json:
                problems.append("the request has no body")
        responses = operation["responses"]
        response = responses.get(str(status)) or responses.get(f"{status // 100}xx") or responses.get("default")
        if response is None and status < 400:  # few files list every failure
            problems.append(f"the file has no answer {status}")
        if response and answer is not None and (schema := self.json_schema(response)):
            problems += self.breaches(answer, schema, "the answer")
        return problems

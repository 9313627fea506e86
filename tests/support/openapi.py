"""Checks an answer of the REST API against GitHub's OpenAPI description: its required fields, and all fields' types."""

import functools
import re

import npm_packages

TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": (int, float), "boolean": bool}


@functools.cache
def description():
    return npm_packages.description("@octokit/openapi")


def resolved(part):
    while "$ref" in part:
        part = functools.reduce(dict.get, part["$ref"].split("/")[1:], description())
    return part


def faults(value, schema, place):
    schema = resolved(schema)
    choices = schema.get("oneOf") or schema.get("anyOf")
    if value is None:
        is_allowed = schema.get("nullable") or any(not faults(value, choice, place) for choice in choices or [])
        return [] if is_allowed or not schema.keys() & {"type", "oneOf", "anyOf"} else [f"{place} is null"]
    if choices:
        return min((faults(value, choice, place) for choice in choices), key=len)
    if not isinstance(value, TYPES.get(schema.get("type"), object)):
        return [f"{place} is no {schema['type']}"]
    if value not in schema.get("enum", [value]):
        return [f"{place} is {value}"]
    found = [fault for part in schema.get("allOf", []) for fault in faults(value, part, place)]
    if isinstance(value, list):
        found += [fault for item in value for fault in faults(item, schema.get("items", {}), f"{place}[]")]
    if isinstance(value, dict):
        found += [f"{place}.{key} is missing" for key in schema.get("required", []) if key not in value]
        for key, inner in schema.get("properties", {}).items():
            found += faults(value[key], inner, f"{place}.{key}") if key in value else []
    return found


def operation_for(method, path):
    """Of the paths that fit, takes the one with the most fixed text. A ref or a file's path may have slashes."""
    def pattern(template):
        return re.sub(r"\{\w+\}", "[^/]+", re.sub(r"\{(ref|path|branch|basehead|tag)\}", ".*", template))
    fitting = [(len(re.sub(r"\{\w+\}", "", template)), template) for template, operations in description()["paths"].items()
               if method.lower() in operations and re.fullmatch(pattern(template), path)]
    return description()["paths"][max(fitting)[1]][method.lower()] if fitting else None


def faults_of_answer(method, path, status, body):
    operation = operation_for(method, path)
    if not operation:
        return []
    if str(status) not in operation["responses"]:
        return [f"GitHub never answers with {status}"]
    schema = resolved(operation["responses"][str(status)]).get("content", {}).get("application/json", {}).get("schema", {})
    return sorted(set(faults(body, schema, "answer")))

"""Multipart forms, described for OpenAPI."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from restora.tasks.file_fields import FileField
from restora.tasks.task import Task

BINARY = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
TEXT = {"type": "string"}
RERUN_BODY = {
    "description": "Any fields of the job's task.",
    "content": {"multipart/form-data": {"schema": {"type": "object", "additionalProperties": TEXT}}},
}


def request_body(task: Task) -> dict[str, Any]:
    """One form for all of the task's variants, with their inputs first."""
    bodies = {x.input_noun: form_body(x.files, text_fields(x.params, task.example)) for x in task.variants}
    forms = {noun: body["content"]["multipart/form-data"] for noun, body in bodies.items()}
    fields = {noun: form["schema"]["properties"] for noun, form in forms.items()}
    inputs = [variant.files[0].name for variant in task.variants]
    names = dict.fromkeys([*inputs, *(name for own in fields.values() for name in own)])
    merged = {name: _merged(task, name, fields, name.removesuffix("_url") in inputs) for name in names}
    content = {
        "schema": {"type": "object", "properties": merged},
        "encoding": {name: x for form in forms.values() for name, x in form["encoding"].items()},
    }
    return {"required": True, "content": {"multipart/form-data": content}}


def _merged(task: Task, name: str, fields: Mapping[str, Mapping[str, Any]], is_input: bool) -> dict[str, Any]:
    """A field's schema for every kind of input. `fields` has each kind's own fields."""
    schemas = {noun: own[name] for noun, own in fields.items() if name in own}
    first: dict[str, Any] = next(iter(schemas.values()))
    if is_input or (len(schemas) == len(fields) and all(x == first for x in schemas.values())):
        return first
    merged = first | {
        "description": first["description"] if name.endswith("_url") else task.description_of(name),
        "example": "",  # Swagger UI sends each example, and the other kind of input would refuse it.
    }
    merged.pop("default", None)
    if "enum" in first:
        merged["enum"] = list(dict.fromkeys(value for x in schemas.values() for value in x["enum"]))
    if "maximum" in first:
        merged["maximum"] = max(x["maximum"] for x in schemas.values())
    return merged


def text_fields(model: type[BaseModel], examples: Mapping[str, Any] = {}) -> dict[str, Any]:
    schema, properties = model.model_json_schema(), {}
    for name, field in schema["properties"].items():
        # A form omits a field instead of sending null. References are inlined, as they cannot resolve here.
        kind = field.pop("anyOf", [{}])[0]
        kind = schema["$defs"][kind["$ref"].rpartition("/")[2]] if "$ref" in kind else kind
        if kind.get("type") == "array":
            # In a form, an array would mean a repeated field. Swagger UI also cannot leave one out.
            kind = TEXT
        properties[name] = kind | {key: value for key, value in field.items() if value is not None}
        # Swagger UI fills a field that has no example with one of its own, such as 0 or "string".
        properties[name]["example"] = examples.get(name, properties[name].get("default", ""))
    return properties


def form_body(files: tuple[FileField, ...], others: dict[str, Any]) -> dict[str, Any]:
    properties = {
        field.name: ({"type": "array", "items": BINARY} if field.repeated else BINARY)
        | {"description": field.description}
        for field in files
    }
    urls = {
        f"{field.name}_url": ({"type": "array", "items": TEXT} if field.repeated else TEXT)
        | {
            "description": f"In place of {field.name}: /v1/uploads/ID, /v1/jobs/ID/result or s3://bucket/key.",
            "example": [] if field.repeated else "",
        }
        for field in files
    }
    content = {
        "schema": {"type": "object", "properties": properties | others | urls},
        "encoding": {
            name: {"contentType": "application/json"} for name, x in others.items() if x["type"] == "object"
        },
    }
    return {"required": True, "content": {"multipart/form-data": content}}

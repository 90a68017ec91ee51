"""Multipart forms, described for OpenAPI."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from restora.tasks.task import FileField, Task

BINARY = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
TEXT = {"type": "string"}
RERUN_BODY = {
    "description": "Any fields of the job's task.",
    "content": {"multipart/form-data": {"schema": {"type": "object", "additionalProperties": TEXT}}},
}


def request_body(task: Task) -> dict[str, Any]:
    return form_body(task.files, text_fields(task.params, task.example))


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

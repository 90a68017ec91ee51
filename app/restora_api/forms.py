"""A task's multipart form: reading it, and describing it for OpenAPI."""

from typing import Any, BinaryIO

from starlette.datastructures import FormData, UploadFile

from restora.errors import InputError
from restora.tasks.task import Params, Task

MAX_TEXT_BYTES = 1 << 20  # What Starlette allows a text part.
MAX_NAME = 255


def read_form(task: Task, form: FormData) -> tuple[Params, dict[str, list[tuple[str, BinaryIO]]]]:
    """The checked fields and the named uploads. HTML forms send unset fields blank: those are skipped."""
    file_names = {field.name for field in task.files}
    values: dict[str, str | bytes] = {}
    repeated = {field.name for field in task.files if field.repeated}
    uploads: dict[str, list[tuple[str, BinaryIO]]] = {}
    for name, part in form.multi_items():
        if part == "" or (isinstance(part, UploadFile) and not part.size and not part.filename):
            continue
        if (name in values or name in uploads) and name not in repeated:
            raise InputError(name[:60], "this field was sent twice. Send it once.")
        if isinstance(part, str):
            values[name] = part
        elif name in file_names:
            uploads.setdefault(name, []).append(((part.filename or "")[-MAX_NAME:], part.file))
        else:
            values[name] = part.file.read(MAX_TEXT_BYTES + 1)
            if len(values[name]) > MAX_TEXT_BYTES and name in task.params.model_fields:
                raise InputError(
                    name, f"this is text, of at most {MAX_TEXT_BYTES:,} bytes, but a larger file came."
                )
    return task.parse(values, uploads), uploads


def request_body(task: Task) -> dict[str, Any]:
    schema = task.params.model_json_schema()
    binary = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
    properties: dict[str, Any] = {
        field.name: ({"type": "array", "items": binary} if field.repeated else binary) | {"description": field.description}
        for field in task.files
    }
    for name, field in schema["properties"].items():
        # A form leaves a field out instead of sending null, and this schema is not a document's root.
        kind = field.pop("anyOf", [{}])[0]
        kind = schema["$defs"][kind["$ref"].rpartition("/")[2]] if "$ref" in kind else kind
        properties[name] = kind | {key: value for key, value in field.items() if value is not None}
        # Swagger UI fills a field that has no example with one of its own, such as 0 or "string".
        properties[name]["example"] = task.example.get(name, properties[name].get("default", ""))
    content = {
        "schema": {"type": "object", "properties": properties, "required": [task.files[0].name]},
        "encoding": {
            name: {"contentType": "application/json"}
            for name, p in properties.items()
            if p["type"] == "object"
        },
    }
    return {"required": True, "content": {"multipart/form-data": content}}

"""Adds each task's job schema to the OpenAPI document."""

from typing import Any

from fastapi import FastAPI

from restora.tasks.registry import TASKS

SCHEMAS = "#/components/schemas/"
NO_OUTPUT = {"type": "object", "maxProperties": 0, "description": "Empty unless the job has succeeded."}


def describe_tasks(app: FastAPI) -> None:
    """Have `app` complete its document when that is first asked for."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema is None:
            app.openapi_schema = _with_tasks(generate())
        return app.openapi_schema

    app.openapi = openapi  # type: ignore[method-assign]


def _with_tasks(document: dict[str, Any]) -> dict[str, Any]:
    schemas, variants = document["components"]["schemas"], {}
    for task in TASKS.values():
        name, outputs = f"{task.name.title()}Job", []
        for kind in dict.fromkeys(variant.output for variant in task.variants):
            output = kind.model_json_schema(ref_template=SCHEMAS + "{model}")
            schemas |= output.pop("$defs", {}) | {output["title"]: output}
            outputs.append({"$ref": SCHEMAS + output["title"]})
        typed = {
            "task": {"type": "string", "enum": [task.name]},
            "output": {"anyOf": [*outputs, NO_OUTPUT]},
        }
        schemas[name] = schemas["Job"] | {"title": name, "properties": schemas["Job"]["properties"] | typed}
        variants[task.name] = SCHEMAS + name

        operation = document["paths"][f"/v1/{task.name}"]["post"]
        for status in ("200", "202"):
            operation["responses"][status]["content"]["application/json"]["schema"] = {"$ref": SCHEMAS + name}
    schemas["Job"] = {
        "title": "Job",
        "oneOf": [{"$ref": variant} for variant in variants.values()],
        "discriminator": {"propertyName": "task", "mapping": variants},
    }
    return document

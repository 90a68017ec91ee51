"""Describes each task's form to the page, from the task's declaration."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from restora.tasks.chain import CHAIN_FIELDS, ChainTask
from restora.tasks.page import Control, Page
from restora.tasks.params import SERVICE_FIELDS
from restora.tasks.task import Task
from restora_api.workbench.controls import SHARED_CONTROLS

Json = dict[str, Any]

BOUNDS = {"minimum": "min", "maximum": "max", "exclusiveMinimum": "above", "exclusiveMaximum": "below"}
HOW_TO_SEND = re.compile(r",? as JSON.*")  # The page has controls for the parts of such a field.


def describe_task(task: Task) -> Json:
    page = _page(task)
    return {name: value for name, value in asdict(page).items() if name != "controls"} | {
        "name": task.name,
        "adviser": task.adviser.name if isinstance(task, ChainTask) else None,
        "model_field": task.model_field,
        "gallery_field": task.gallery_field,
        "variants": {variant.input_noun: _describe_variant(variant) for variant in task.variants},
    }


def _page(task: Task) -> Page:
    return task.page or Page(about=f"{task.summary}.", takes=task.files[0].description.rstrip("."))


def _controls(task: Task) -> Mapping[str, Control]:
    controls = SHARED_CONTROLS
    for owner in (*(task.members if isinstance(task, ChainTask) else ()), task):
        controls = {**controls, **_page(owner).controls}
    return controls


def _describe_variant(task: Task) -> Json:
    main, *others = task.files
    files = [
        _labelled(task, file.name, file.description) | {"type": "file", "kind": file.kind, "per_file": True}
        for file in others
    ]
    return {
        "input": main.name,
        "stack": main.repeated,
        "returns": task.returns,
        "one_of": task.one_of,
        "fields": files + _text_fields(task),
    }


def _text_fields(task: Task) -> list[Json]:
    schema, fields = task.params.model_json_schema(), []
    for name, own in schema["properties"].items():
        if name in SERVICE_FIELDS:
            continue
        field = _field(task, name, own, schema.get("$defs", {}))
        # A photo's quality or format is not a video's, so the page keeps a value for each.
        meanings = {x.description for v in task.variants if (x := v.params.model_fields.get(name))}
        field["slot"] = name if len(meanings) == 1 else f"{task.input_noun}.{name}"
        if name == _page(task).drawn_field:
            field["per_file"] = True
        if name in (task.model_field, task.gallery_field):
            field["type"] = "model" if name == task.model_field else "gallery"
        if name == "steps" and isinstance(task, ChainTask):
            field |= {"type": "steps", "members": _members(task)}
        fields.append(field)
    return fields


def _members(chain: ChainTask) -> list[Json]:
    """The steps that suit the chain's kind of file, each with the options that are its own."""
    taken = {*CHAIN_FIELDS, *chain.field_names}
    return [
        {
            "name": member.name,
            "fields": [x for x in _text_fields(member) if x["name"] not in taken and not x["per_file"]],
        }
        for member in (task.for_kind(chain.takes_video) for task in chain.members)
        if member.takes_video == chain.takes_video
    ]


def _field(task: Task, path: str, schema: Json, definitions: Json) -> Json:
    kind = schema.get("anyOf", [schema])[0]
    schema = (definitions[kind["$ref"].rpartition("/")[2]] if "$ref" in kind else kind) | schema
    field = _labelled(task, path, HOW_TO_SEND.sub(".", schema.get("description", "")))
    field |= {"type": schema.get("type", "string"), "default": schema.get("default")}
    field |= {name: schema[bound] for bound, name in BOUNDS.items() if bound in schema}
    if "enum" in schema:
        words = _controls(task).get(path, Control("")).choices
        choices = [[x, words.get(x, _titled(x) if str(x).isalpha() else x)] for x in schema["enum"]]
        field |= {"type": "choice", "choices": choices}
    elif "properties" in schema:
        parts = [_field(task, f"{path}.{name}", x, definitions) for name, x in schema["properties"].items()]
        field |= {"type": "group", "fields": parts}
    elif len(schema.get("prefixItems", ())) == 2:
        field["type"] = "point"
    return field


def _labelled(task: Task, path: str, description: str) -> Json:
    name = path.rpartition(".")[2]
    control = _controls(task).get(path, Control(_titled(name)))
    return {
        "name": name,
        "label": control.label,
        "hint": description if control.hint is None else control.hint,
        "unit": control.unit,
        "group": control.group,
        "per_file": control.per_file,
    }


def _titled(name: str) -> str:
    return name.replace("_", " ").capitalize()

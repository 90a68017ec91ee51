"""Swagger UI, in a browser that can reach nothing but the service."""

import json

from playwright.sync_api import expect

from restora.tasks.registry import TASKS
from tests.clips import write_video
from tests.pictures import blurred_pair, encode

PIXELS = blurred_pair(48, 64)[0]


def test_execute_works_on_each_task_with_only_the_input_chosen(visit, service, tmp_path):
    page = visit(service, path="/docs").page
    for task in TASKS:
        execute(page, task, tmp_path)


def execute(page, task, tmp_path):
    field = TASKS[task].files[0]
    operation = page.locator(f"#operations-tasks-{task}")
    operation.locator(".opblock-summary-control").click()
    operation.locator(".try-out__btn").click()
    source = tmp_path / "input"
    if field.kind == "video":
        write_video(tmp_path / "a.mp4", [PIXELS] * 5).rename(source)
    else:
        source.write_bytes(encode(PIXELS))
    row = operation.locator(f"tr[data-property-name={field.name}]")
    for index in range(2 if field.repeated else 1):
        if row.locator("input[type=file]").count() <= index and field.repeated:
            row.locator(".json-schema-form-item-add").click()
        row.locator("input[type=file]").nth(index).set_input_files(source)
    with page.expect_response(f"**/v1/{task}") as answer:
        operation.locator("button.execute").click()
    assert json.loads(answer.value.text()).get("status") == "succeeded", answer.value.text()
    expect(operation.locator(".live-responses-table")).to_contain_text('"succeeded"')
    expect(operation).not_to_contain_text("Could not render")
    if task != list(TASKS)[-1]:  # An open operation slows down every later step.
        operation.locator(".opblock-summary-control").click()

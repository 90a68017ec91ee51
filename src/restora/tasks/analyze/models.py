"""Analyze has no model of its own. It asks those of the tasks that it advises, so that it agrees with them."""

from restora.compute.models import Model
from restora.engine.context import RunContext
from restora.engine.runner import step_of
from restora.tasks.task import Task


def model_of(task: Task, context: RunContext) -> Model:
    return context.runtime.bundled_model(task.model_names[0], step_of(task).warm_up, task.companion_models)

"""Putting a job together. The worker, the command line and the Python functions all come through here."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from restora.compute.models import Model
from restora.compute.runtime import Runtime
from restora.engine.checkpoints import Checkpoints
from restora.engine.context import Progress, RunContext, ignore_progress, part_of
from restora.engine.frames import Frames
from restora.engine.image_driver import read_source, run_on_image
from restora.engine.outcome import Outcome
from restora.engine.photo_steps import run_photo_steps
from restora.engine.request import DecodedInputs, Destination, StepRequest
from restora.engine.step import Report, Step, chosen_steps, gathered_reports
from restora.engine.video_driver import ANALYSED, run_on_video
from restora.limits import SEGMENT_FRAMES, Limits
from restora.media.image.picture import Picture
from restora.model_store import OwnModels, find_own_model
from restora.tasks.params import Params
from restora.tasks.task import Task


def step_of(task: Task) -> type[Step[Any]]:
    return pkgutil.resolve_name(task.step)


class Engine:
    """Runs chains of steps. `storage` opens the store of users' own models, only when a job names one."""

    def __init__(
        self,
        runtime: Runtime,
        limits: Limits,
        segment_frames: int = SEGMENT_FRAMES,
        storage: Callable[[], OwnModels] | None = None,
    ) -> None:
        self.runtime, self.limits = runtime, limits
        self.segment_frames, self.storage = segment_frames, storage

    def model(self, task: Task, name: str) -> Model:
        if name in task.model_names or not (self.storage and task.model_field):
            return self.runtime.bundled_model(name, step_of(task.variants[0]).warm_up, task.companion_models)
        storage = self.storage()
        entry = find_own_model(storage, task.name, name, task.model_field, task.model_names)
        return self.runtime.own_model(entry, storage.store_with)

    def model_for(self, request: StepRequest) -> Model | None:
        name = request.task.model_name(request.params)
        return self.model(request.task, name) if name else None

    def run(
        self,
        chain: Sequence[StepRequest],
        destination: Destination,
        models: Sequence[Model | None] = (),
        source: Frames[Picture] | None = None,
    ) -> Outcome:
        """Run a chain from its files to a file.

        A caller that has looked up each step's model passes `models`, and one that has read the photo passes `source`.
        """
        models = models or [self.model_for(request) for request in chain]
        first, is_video = chain[0], chain[0].task.takes_video
        if any(request.task.takes_video != is_video for request in chain):
            raise ValueError("A chain cannot mix steps for images with steps for video.")
        # A video step reports on its analysis only. The driver reports on the rendering.
        progress = part_of(destination.progress, 0, ANALYSED if chain[-1].task.returns == "video" else 1)

        def attempt() -> Outcome:
            steps = self._steps(chain, models, progress, destination.folder, destination.checkpoints)
            if is_video:
                video = steps[0].context.inputs[first.task.files[0].name]
                return run_on_video(steps, video, destination, self.segment_frames)
            frames = source or read_source(first, chain[-1].params, self.limits)
            upload = first.uploads[first.task.files[0].name][0]
            return run_on_image(steps, frames, destination, upload.path if upload.decoded is None else None)

        return self.runtime.run(attempt)

    def run_in_memory(self, chain: Sequence[StepRequest]) -> tuple[Picture, list[Report]]:
        """Run a chain of image steps without encoding the result, drawing charts or computing metrics."""
        models = [self.model_for(request) for request in chain]

        def attempt() -> tuple[Picture, list[Report]]:
            steps = self._steps(chain, models, ignore_progress)
            source = read_source(chain[0], chain[-1].params, self.limits, with_attachments=False)
            return run_photo_steps(chosen_steps(steps, source), source), gathered_reports(steps)

        return self.runtime.run(attempt)

    def _steps(
        self,
        chain: Sequence[StepRequest],
        models: Sequence[Model | None],
        progress: Progress,
        scratch: Path | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> list[Any]:
        steps = []
        for position, (request, model) in enumerate(zip(chain, models, strict=True)):
            context = RunContext(
                runtime=self.runtime,
                model=model,
                limits=self.limits,
                inputs=DecodedInputs(request, self.limits),
                gallery=request.gallery,
                progress=part_of(progress, position / len(chain), (position + 1) / len(chain)),
                scratch=scratch,
                checkpoints=checkpoints,
                position=position,
            )
            context = replace(context, make_step=partial(self._step_within, request, context))
            steps.append(step_of(request.task)(request.params, context))
        return steps

    def _step_within(
        self,
        outer: StepRequest,
        context: RunContext,
        task: Task,
        params: Params,
        position: int,
        progress: Progress,
    ) -> Step[Any]:
        uploads = {name: files for name, files in outer.uploads.items() if name in task.field_names}
        request = StepRequest(task, params, uploads)
        model, inputs = self.model_for(request), DecodedInputs(request, self.limits)
        return step_of(task)(
            params, replace(context, model=model, inputs=inputs, progress=progress, position=position)
        )

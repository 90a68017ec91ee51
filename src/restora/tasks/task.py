"""What a task's declaration consists of."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from restora.errors import ConflictingFieldsError
from restora.formats import ImageFormat
from restora.limits import Limits
from restora.tasks.cost import Cost, Extent
from restora.tasks.file_fields import FileField
from restora.tasks.output import Output
from restora.tasks.page import Page
from restora.tasks.params import FromJson, FromJsonAsTyped, Params
from restora.tasks.parsing import parse_fields
from restora.tasks.video_params import VideoFormat

REFERENCE_SUMMARIES = {"psnr": "PSNR {:.1f} to {:.1f} dB", "ssim": "SSIM {:.3f} to {:.3f}"}


@dataclass(frozen=True)
class OnVideo:
    """What differs when a task for photos is given a video. The fields mean what they do in `Task`."""

    files: tuple[FileField, ...]
    params: type[Params]
    step: str
    output: type[Output]
    cost: Cost
    one_of: tuple[str, ...] = ()
    metric_summaries: Mapping[str, str] = field(default_factory=REFERENCE_SUMMARIES.copy)
    uses_model: bool = True  # Whether the step runs on the models that the task has for photos.
    in_folders: bool = False  # Whether the command takes a folder's videos without being asked to.


@dataclass(frozen=True)
class Task:
    """A task as it applies to one kind of file. With `video`, it has a second variant, which `for_files` picks."""

    name: str
    summary: str
    files: tuple[FileField, ...]  # The first is required, and sets the size.
    params: type[Params]
    step: str  # The "module:name" of its `Step`. It is text, so that listing the tasks needs no torch.
    one_of: tuple[str, ...] = ()  # Fields of which at most one may be sent.
    returns: str = "image"  # The first half of the result's media type.
    cost: Cost = field(default_factory=Cost)  # It decides a job's queue, and its turn there.
    model_names: tuple[str, ...] = ()  # Its bundled models. The first is the default.
    model_field: str | None = None  # The field in which a caller may name a model, bundled or their own.
    gallery_field: str | None = None  # The field in which a caller may name a gallery.
    companion_models: tuple[str, ...] = ()  # Further networks, which are loaded with each bundled model.
    borrows: tuple["Task", ...] = ()  # Other tasks whose models its step runs.
    needs_one: bool = False  # Whether one of `one_of` must be sent.
    output: type[Output] = Output
    # It names a result beside its input, as in a.dehazed.jpg. Without one, the result is only printed.
    participle: str | None = None
    example: Mapping[str, Any] = field(default_factory=dict)  # Valid field values, for OpenAPI and the help.
    # The metrics that its command prints, each as a format for the input's value and the result's.
    metric_summaries: Mapping[str, str] = field(default_factory=REFERENCE_SUMMARIES.copy)
    commands: tuple[str, ...] = ()  # Examples of its command's arguments, for the help.
    page: Page | None = None
    video: OnVideo | None = None
    # In the variant for videos, the task that it was made from.
    photo_variant: "Task | None" = field(default=None, repr=False, compare=False)

    @cached_property
    def variants(self) -> tuple["Task", ...]:
        """One task for each kind of file that this one takes."""
        if self.photo_variant:
            return self.photo_variant.variants
        if not (video := self.video):
            return (self,)
        on_video = replace(
            self,
            files=video.files,
            params=video.params,
            step=video.step,
            output=video.output,
            cost=video.cost,
            one_of=video.one_of,
            metric_summaries=video.metric_summaries,
            model_names=self.model_names if video.uses_model else (),
            returns="video" if self.returns == "image" else self.returns,
            photo_variant=self,
        )
        return self, on_video

    @property
    def takes_video(self) -> bool:
        return self.files[0].kind == "video"

    @property
    def input_noun(self) -> str:
        return "video" if self.takes_video else "photo"

    @property
    def field_names(self) -> list[str]:
        return [*(file.name for file in self.files), *self.params.model_fields]

    @property
    def formats(self) -> tuple[str, ...]:
        """The values that `format` may have."""
        return {"image": get_args(ImageFormat), "video": get_args(VideoFormat)}.get(self.returns, ())

    @property
    def model_owners(self) -> list["Task"]:
        """The tasks whose models a worker for this one holds."""
        return [self.variants[0], *self.borrows]

    def for_kind(self, is_video: bool) -> "Task":
        """The variant for a video or for a photo. A task with only one gives that, which then refuses the file."""
        return next((x for x in self.variants if x.takes_video == is_video), self.variants[0])

    def for_files(self, files: Collection[str]) -> "Task":
        """The variant for a request that has these file fields."""
        sent = [variant for variant in self.variants if variant.files[0].name in files]
        if len(sent) > 1:
            raise ConflictingFieldsError([variant.files[0].name for variant in sent])
        return sent[0] if sent else self.variants[0]

    @property
    def json_fields(self) -> list[str]:
        """The fields that come as JSON text or a JSON file."""
        fields = self.params.model_fields.items()
        return [name for name, x in fields if FromJson in x.metadata or FromJsonAsTyped in x.metadata]

    def model_name(self, params: Params) -> str | None:
        """The model that a job with these fields runs on, if the task has any."""
        named = self.model_field and getattr(params, self.model_field)
        return named or next(iter(self.model_names), None)

    def gallery_name(self, params: Params) -> str | None:
        return getattr(params, self.gallery_field) if self.gallery_field else None

    def file(self, name: str) -> FileField:
        return next(file for file in self.files if file.name == name)

    def parse(self, values: Mapping[str, Any], files: Collection[str]) -> Params:
        """Check a request's plain fields, given the names of the file fields that came with them."""
        return parse_fields(self, values, files)

    def check(self, params: Params, files: Collection[str], size: tuple[int, int], limits: Limits) -> None:
        """Refuse a request that does not suit an input of this width and height."""
        params.check(*size, limits)

    def estimate(
        self, params: Params, files: Collection[str], extent: Extent, input_bytes: int
    ) -> tuple[float, bool]:
        """A job's work in seconds, and whether that is little enough for the quick queue."""
        work_s = self.cost.work_s(params, files, extent, input_bytes)
        return work_s, extent.stated and work_s <= self.cost.quick_s

    def description_of(self, name: str) -> str:
        """A field's description, which names the kinds of input unless it holds for all of them."""
        texts = {
            x.input_noun: str((x.params.model_fields.get(name) or x.file(name)).description)
            for x in self.variants
            if name in x.field_names
        }
        if len(texts) == len(self.variants) and len(set(texts.values())) == 1:
            return texts[self.input_noun]
        return " ".join(f"For a {noun}: {text[0].lower()}{text[1:]}" for noun, text in texts.items())

    def why_not_taken(self, name: str) -> str:
        """The cause for refusing a field that this variant lacks."""
        if other := next((variant for variant in self.variants if name in variant.field_names), None):
            return f"{self.name} takes this only with a {other.input_noun}, and this is a {self.input_noun}."
        return f"{self.name} has no such field. It takes {', '.join(self.field_names)}."

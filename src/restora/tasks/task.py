"""What a task's declaration consists of."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal, get_args

from pydantic import ValidationError

from restora.errors import ConflictingFieldsError, InputError
from restora.formats import ImageFormat
from restora.tasks.cost import Cost
from restora.tasks.image_params import format_word
from restora.tasks.output import Output
from restora.tasks.page import Page
from restora.tasks.params import FromJson, FromJsonAsTyped, Params
from restora.tasks.video_params import VideoFormat, VideoParams
from restora.validation import input_error

KNOWN_EXTENSIONS = (
    *get_args(ImageFormat),
    "heic",
    "gif",
    "bmp",
    "mp4",
    "mov",
    "webm",
    "mkv",
    "avi",
    "json",
)
FileKind = Literal["image", "kernel", "flow", "stack", "video", "gyro", "times"]


@dataclass(frozen=True)
class FileField:
    name: str
    kind: FileKind
    description: str
    same_size: bool = False  # Whether it must be as large as the task's first file.

    @property
    def repeated(self) -> bool:
        return self.kind == "stack"


REFERENCE = FileField(
    "reference",
    "image",
    "The ideal result, of the input's size. It adds PSNR and SSIM, and never affects the result.",
    same_size=True,
)


REFERENCE_SUMMARIES = {"psnr": "PSNR {:.1f} to {:.1f} dB", "ssim": "SSIM {:.3f} to {:.3f}"}


@dataclass(frozen=True)
class Task:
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
    needs_one: bool = False  # Whether one of `one_of` must be sent.
    output: type[Output] = Output
    # It names a result beside its input, as in a.dehazed.jpg. Without one, the result is only printed.
    participle: str | None = None
    example: Mapping[str, Any] = field(default_factory=dict)  # Valid field values, for OpenAPI and the help.
    # The metrics that its command prints, each as a format for the input's value and the result's.
    metric_summaries: Mapping[str, str] = field(default_factory=REFERENCE_SUMMARIES.copy)
    commands: tuple[str, ...] = ()  # Examples of its command's arguments, for the help.
    page: Page | None = None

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

    def format_for(self, path: str, field: str, asked: str | None) -> str | None:
        """The image format or video container that a result's extension implies. A misleading one is refused."""
        extension = format_word(PurePosixPath(path).suffix[1:])
        formats = {"image": get_args(ImageFormat), "video": get_args(VideoFormat)}.get(self.returns)
        fitting = (asked,) if asked else formats or ("json",)
        if extension in KNOWN_EXTENSIONS and extension not in fitting:
            raise InputError(
                field,
                f"the result is {' or '.join(fitting)}, so its name cannot end in {PurePosixPath(path).suffix}.",
            )
        return extension if formats and extension in KNOWN_EXTENSIONS else None

    def parse_local(self, values: Mapping[str, Any], files: Collection[str]) -> Params:
        """Like `parse`, for a run with no service, where a gallery is a folder's path instead of a name."""
        if self.gallery_field and values.get(self.gallery_field):
            values = {**values, self.gallery_field: "folder"}
        return self.parse(values, files)

    def parse(self, values: Mapping[str, Any], files: Collection[str]) -> Params:
        """Check a request's plain fields, given the names of the file fields that came with them."""
        file_names = [file.name for file in self.files]
        for name in values:
            if name in file_names:
                raise InputError(name, f"this must be a file, not text. With curl, write -F {name}=@FILE.")
            if name not in self.params.model_fields:
                known = ", ".join([*file_names, *self.params.model_fields])
                raise InputError(name[:60], f"{self.name} has no such field. It takes {known}.")
        if file_names[0] not in files:
            raise InputError(file_names[0], "this file is missing. Send it as a multipart/form-data part.")
        try:
            params = self.params.model_validate(values)
        except ValidationError as error:
            raise input_error(error.errors()[0]["loc"], error.errors()[0]["msg"]) from error
        if params.output_url and (
            format := self.format_for(
                params.output_url.strip(), "output_url", getattr(params, "format", None)
            )
        ):
            if not isinstance(params, VideoParams):  # Those read the container from `output_url` themselves.
                params = params.model_copy(update={"format": format})
            elif (params.codec, format) == ("prores", "mp4"):
                raise InputError("output_url", "MP4 cannot hold ProRes. End the name in .mov.")
        given = [name for name in self.one_of if name in files or getattr(params, name, None) is not None]
        if len(given) > 1:
            raise ConflictingFieldsError(given)
        return params

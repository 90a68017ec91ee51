"""How a task describes itself to the web page."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sample:
    """What the page's "Try a sample" sends. The files are in samples/."""

    files: tuple[str, ...]
    fields: Mapping[str, str] = field(default_factory=dict)
    reference: str | None = None


@dataclass(frozen=True)
class Headline:
    """A sentence about a result. It applies if `when` holds and each of its placeholders has a value."""

    text: str  # A placeholder is a path into the job, such as {output.unchanged.reason}.
    when: Mapping[str, str | bool] = field(default_factory=dict)  # The value that each path must have.


@dataclass(frozen=True)
class Figure:
    """A number below a result. `metrics.NAME` is shown after `metrics.input_NAME`, if the job has that."""

    label: str
    path: str  # Where the number is in the job, such as "metrics.psnr".
    decimals: int
    unit: str = ""  # With "%", the number is a share and is multiplied by 100.
    when: Mapping[str, str | bool] = field(default_factory=dict)  # The value that each path must have.


@dataclass(frozen=True)
class Score:
    """A finding from 0 to 1, which is drawn as a meter."""

    label: str
    path: str
    threshold: float  # From this score on, the fault counts as found.
    details: tuple[Headline, ...] = ()  # The first that applies is shown beside a fault that was found.


@dataclass(frozen=True)
class Control:
    """How the page presents a field. Without one, it shows the field's name and description."""

    label: str
    hint: str | None = None  # It replaces the field's description.
    unit: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)  # The words for each of its values.
    group: str = ""  # The heading that it stands under, among the further options.
    per_file: bool = False  # Whether its value describes one file, and so must not carry over to the next.


REFERENCE_FIGURES = (
    Figure("PSNR against the reference", "metrics.psnr", 1, "dB"),
    Figure("SSIM against the reference", "metrics.ssim", 3),
)
GYRO_NOTES = (
    Headline("The gyro log was used.", when={"output.gyro.used": True}),
    Headline("The gyro log was not used. {output.gyro.reason}", when={"output.gyro.used": False}),
)


@dataclass(frozen=True)
class Page:
    """How the web page presents a task and its results."""

    about: str
    takes: str  # Its input, such as "A hazy photo".
    first: tuple[str, ...] = ()  # The fields that are shown without opening "More options".
    presets: Mapping[str, str] = field(default_factory=dict)  # Values that the form starts with.
    controls: Mapping[str, Control] = field(default_factory=dict)  # By field, or by part, as in motion.shift.
    drawn_field: str | None = None  # A field whose shift can be drawn on the photo.
    sample: Sample | None = None
    headlines: tuple[Headline, ...] = ()  # The first that applies is shown, or else "Done".
    notes: tuple[Headline, ...] = GYRO_NOTES  # Each that applies is shown.
    scores: tuple[Score, ...] = ()
    figures: tuple[Figure, ...] = REFERENCE_FIGURES
    ranking: str | None = None  # The path of a list of `label` and `score` pairs, which is drawn as bars.
    # The artifacts to show as pictures, by name. The others are offered only as downloads.
    captions: Mapping[str, str] = field(default_factory=dict)

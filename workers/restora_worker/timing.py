"""Tells slow work from stuck work, and an honest estimate from one that a job has outrun."""

from collections import deque
from dataclasses import dataclass
from statistics import median

from restora.service.record import JobRecord
from restora.tasks.cost import ENCODED_MEGAPIXEL_S

# A job that uses less of a core than this is asleep. One that is only starved by other processes gets more.
ASLEEP_SHARE = 0.005
# The processor time that one silent call may take for each megapixel of the job, with a margin for slow machines.
# A photo is decoded and encoded whole. A video is coded frame by frame, so only its planning grows with its size.
PHOTO_MEGAPIXEL_S, VIDEO_MEGAPIXEL_S = 0.4, 0.005
ENCODING_MARGIN = 5  # The estimates for slow formats are multiplied by this.
MAX_PHOTO_MEGAPIXELS = 250  # A focus stack may have more, but never in one call.
FILE_BYTE_S = 5e-7  # The same for each byte of the files that are read whole, such as a gyro log.

# A quick job has outrun its estimate after this many times the estimate, and then these seconds.
OUTRUN_FACTOR, OUTRUN_SLACK_S = 3, 3
MAX_SLOWNESS = 10


@dataclass
class Silence:
    """The time since a job last showed progress."""

    stall_s: float
    allowed_cpu_s: float
    file_bytes: int = 0
    cpu_s: float = 0.0
    recent_s: float = 0.0  # The time since the job was last seen to compute,
    recent_cpu_s: float = 0.0  # and the processor time that it has used since then.

    @classmethod
    def of(cls, job: JobRecord, stall_s: float) -> "Silence":
        if "video" in job.inputs:
            return cls(stall_s, stall_s + VIDEO_MEGAPIXEL_S * job.megapixels)
        rate = PHOTO_MEGAPIXEL_S + ENCODING_MARGIN * ENCODED_MEGAPIXEL_S.get(job.params.get("format", ""), 0)
        return cls(stall_s, stall_s + rate * min(job.megapixels, MAX_PHOTO_MEGAPIXELS))

    def end(self) -> None:
        self.cpu_s = self.recent_s = self.recent_cpu_s = 0.0

    def extend(self, seconds: float, cpu_s: float) -> None:
        self.cpu_s += cpu_s
        self.recent_s += seconds
        self.recent_cpu_s += cpu_s
        if self.recent_cpu_s > ASLEEP_SHARE * self.stall_s:
            self.recent_s = self.recent_cpu_s = 0.0

    @property
    def is_stuck(self) -> bool:
        """Whether the job has slept for `stall_s`, or has computed for longer than its size can explain."""
        return self.recent_s > self.stall_s or self.cpu_s > self.allowed_cpu_s + FILE_BYTE_S * self.file_bytes


class Pace:
    """How this worker's recent jobs compared with their estimates, so that a slow machine is not held to them."""

    def __init__(self) -> None:
        self.ratios = deque([1.0, 1.0], maxlen=9)

    def note(self, work_s: float, taken_s: float) -> None:
        if taken_s > 1:  # The times of shorter jobs are mostly noise.
            self.ratios.append(taken_s / work_s)

    def limit_s(self, work_s: float) -> float:
        slowness = min(max(median(self.ratios), 1), MAX_SLOWNESS)
        return OUTRUN_FACTOR * slowness * work_s + OUTRUN_SLACK_S

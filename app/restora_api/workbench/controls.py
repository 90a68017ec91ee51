"""How the page presents the fields that several tasks share. A task's own `Page.controls` come first."""

from restora.tasks.page import Control

GYRO, PART, RESULT, FILES = "Gyro log", "Part of the clip", "Result file", "Other files"

SHARED_CONTROLS = {
    "steps": Control("Repairs", ""),
    "start_s": Control("Start", "", "s", group=PART, per_file=True),
    "end_s": Control("End", "", "s", group=PART, per_file=True),
    "format": Control(
        "Format",
        "By default, the input's, or the nearest that can be written.",
        choices={"webp": "WebP"} | {x: x.upper() for x in ("png", "jpeg", "tiff", "avif", "mp4", "mov")},
        group=RESULT,
    ),
    "codec": Control(
        "Codec",
        "By default, ProRes for ProRes, H.264 for 8 bits and HEVC for more.",
        choices={"h264": "H.264", "hevc": "HEVC", "prores": "ProRes"},
        group=RESULT,
    ),
    "quality": Control("Quality", group=RESULT),
    "max_side": Control("Longest side", "A smaller result is also made faster.", "px", group=RESULT),
    "keep_location": Control("Keep the location", "Otherwise the place of capture is removed.", group=RESULT),
    "gyro": Control("Gyro log", "A .gcsv, or a logging app's CSV or JSON. You can drop it too.", group=GYRO),
    "frame_times": Control("Frame times", group=GYRO),
    "gyro_axes": Control("Gyro axes", group=GYRO),
    "gyro_units": Control("Gyro units", "For a log that does not say.", group=GYRO),
    "camera": Control("Camera", "What you leave empty comes from the file, where it can.", group=GYRO),
    "camera.fx": Control("Focal length x", "", "px"),
    "camera.fy": Control("Focal length y", "", "px"),
    "camera.cx": Control("Optical centre x", "", "px"),
    "camera.cy": Control("Optical centre y", "", "px"),
    "camera.exposure_start": Control("Exposure start", unit="s"),
    "camera.exposure_time": Control("Exposure time", "", "s"),
    "camera.readout_time": Control("Readout time", "", "s"),
    "mask": Control("Mask", group=FILES),
    "reference": Control("Reference", group=FILES),
}

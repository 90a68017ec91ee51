"""A stabilize job: one pass to measure the motion, a plan, and one pass to warp and encode."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

import numpy as np

from restora.errors import InputError
from restora.media.video import decode, open_container, picture_stream
from restora.media.video_writer import VideoWriter
from restora.pipeline.clip import Clip
from restora.pipeline.images import artifact
from restora.pipeline.stabilize_gyro import GyroHelp
from restora.pipeline.work import Outcome, Product, Runner, Work
from restora.restore.models import Model
from restora.restore.stabilize.analysis import analyse
from restora.restore.stabilize.chart import draw_path
from restora.restore.stabilize.mesh import Mesh
from restora.restore.stabilize.mesh_motion import MeshMotion
from restora.restore.stabilize.path import MODES
from restora.restore.stabilize.plan import Shot, Wishes, plan_shot
from restora.restore.stabilize.quality import Meter, geometry, runs_of
from restora.restore.stabilize.render import as_stored, render
from restora.tasks.stabilize import StabilizeParams

MEASURED, PLANNED = 0.3, 0.35  # Progress after those steps.


def run(work: Work[StabilizeParams]) -> Outcome:
    clip = Clip(work.files["video"], "video", work.limits)
    reference = Clip(work.files["reference"], "reference", work.limits) if "reference" in work.files else None
    gyro, stamps, damaged = GyroHelp(work, clip), [], []

    def proxies() -> Iterator[np.ndarray]:
        for frame in clip.frames():
            stamps.append(frame.time)
            if frame.is_corrupt:
                damaged.append(frame.time - stamps[0])
            work.progress(MEASURED * min(len(stamps) / max(clip.header.frames, 1), 1))
            yield clip.proxy_of(frame)

    tracked, starts = analyse(proxies(), clip.mesh)
    times = np.array(stamps)
    measured, report = gyro.apply(times, tracked)
    wishes, shots = Wishes(work.params.smoothness, work.params.max_crop, work.params.lock), []
    for start, end in pairwise([*starts, len(times)]):
        stage = work.stage(*(MEASURED + (PLANNED - MEASURED) * at / len(times) for at in (start, end)))
        part = measured.part(slice(start, end - 1))
        shots.append(
            plan_shot(work.model.network, clip.mesh, part, times[start:end], wishes, work.model.device, stage)
        )

    meter = Meter(clip.mesh, runs_of(starts, len(times)))
    outcome = _write(work, clip, shots, meter, reference)
    metrics = meter.metrics(tracked) | geometry(clip.mesh, np.concatenate([shot.warps for shot in shots]))
    outcome.metrics = {name: round(value, 4) for name, value in sorted(metrics.items())}
    outcome.output |= {
        "frames": len(times),
        "shots": [
            {"first_frame": start, "crop": round(1 - shot.zoom**2, 4)}
            for start, shot in zip(starts, shots, strict=True)
        ],
        "untracked_frames": int((tracked.trust < 0.5).sum()) - len(starts) + 1,
        "gyro": report,
    }
    before, after = (
        np.vstack([np.vstack([np.zeros(MODES), getattr(shot, name)]) for shot in shots])[1:]
        for name in ("before", "after")
    )
    outcome.artifacts["path"] = artifact(
        work, "path", draw_path(times, before, after, starts[1:], clip.upright_width / clip.mesh.width)
    )
    outcome.warnings += gyro.notes
    if damaged:
        outcome.warnings.append(
            f"{len(damaged)} frames were damaged in the input, the first at {damaged[0]:.2f} s."
        )
    if "stability" not in metrics:
        outcome.warnings.append("Stability was left out: no shot is long enough to measure it.")
    elif reference and "psnr" not in metrics:
        outcome.warnings.append(
            "PSNR and SSIM were left out: the reference could not be registered to the result."
        )
    return outcome


def _write(
    work: Work[StabilizeParams], clip: Clip, shots: list[Shot], meter: Meter, reference: Clip | None
) -> Outcome:
    result, params = Product(work.folder / "result.mp4", "video/mp4"), work.params
    plan = ((warp, shot.zoom) for shot in shots for warp in shot.warps)
    count, progress = sum(len(shot.warps) for shot in shots), work.stage(PLANNED, 0.99)
    with (
        open_container(clip.path, "video", work.limits) as source,
        VideoWriter(
            result.path,
            source,
            picture_stream(source, "video"),
            clip.first,
            params.codec,
            params.crf,
            params.keep_location,
        ) as writer,
        closing(reference.frames() if reference else (None for _ in range(count))) as steady,
    ):
        for index, (frame, (warp, zoom)) in enumerate(
            zip(decode(source, "video", work.limits, writer.pass_on), plan, strict=True)
        ):
            planes, shapes = writer.planes(frame), writer.plane_shapes
            if zoom == 1:
                warped = [
                    plane[:height, :width] for plane, (height, width) in zip(planes, shapes, strict=True)
                ]
            else:
                warped = render(planes, as_stored(warp, clip.mesh, clip.turns), shapes)
            writer.write(warped, frame)
            twin = next(steady, None)
            if reference and twin is None:
                raise InputError("reference", f"it ends after {index:,} frames, but the video has {count:,}.")
            if index in meter.run_of:
                ideal = reference.proxy_of(twin, clip.mesh) if reference and twin else None
                meter.add(index, clip.proxy(planes[0]), clip.proxy(warped[0]), ideal, zoom)
            progress((index + 1) / count)
    return Outcome(result, output={"codec": writer.codec}, warnings=writer.notes)


def warm_up(model: Model) -> None:
    mesh, count = Mesh.for_aspect(16 / 9), 8
    shake = np.random.default_rng(0).normal(size=(count, 1, 1, 2)) * np.ones((*mesh.shape, 2), np.float32)
    measured = MeshMotion(shake, np.ones_like(shake), np.ones(count))
    plan_shot(model.network, mesh, measured, np.arange(count + 1) / 30, Wishes(1, 0.2, False), model.device)


RUNNER = Runner(run, warm_up)

"""Each task beside its peer."""

import json
import subprocess
from pathlib import Path

import numpy as np
from skimage import data

from benchmarks import peers
from benchmarks.comparison import Row, contest
from benchmarks.gallery import SIDE, another_shot
from benchmarks.harness import Measured, Service, central_kernel, decode, encode, mosaic, serving
from recipes.blind.pairs import Pair, gain_db
from recipes.deblur.cases import blur_exactly, to_bytes
from recipes.fuse.cases import moved, sweep, terraces
from restora.compute.metrics import psnr
from restora.limits import Limits
from restora.media.video.seeking import VideoFile
from restora.tasks.deblur.spec import MotionSpec
from restora.tasks.stabilize.method.analysis import analyse
from restora.tasks.stabilize.method.mesh import Mesh
from restora.tasks.stabilize.method.quality import steadiness
from restora.tasks.stabilize.method.tracking import proxy_from

HEIGHT, WIDTH, MARGIN = 3000, 4000, 32
MOTION = MotionSpec(rotation=0.004, shift=(28, 12))


def deblur(folder: Path) -> list[Row]:
    scene = mosaic(HEIGHT + 2 * MARGIN, WIDTH + 2 * MARGIN)
    shot = blur_exactly(scene, MOTION, MARGIN, gamma=2.2)
    upload = encode(to_bytes(shot + np.random.default_rng(0).normal(0, 0.005, shot.shape)), ".jpg")
    (folder / "in.jpg").write_bytes(upload)
    arguments = peers.lucy, folder / "in.jpg", folder / "out.jpg", central_kernel(MOTION, WIDTH, HEIGHT), 2.2
    done = contest(
        1, lambda x: x.run("deblur", upload, motion=MOTION.model_dump_json()), peers.on_files, *arguments
    )
    with serving() as service:
        blind, blind_peak = service.run("deblur", upload), service.peak_gigabytes()
    pair = Pair(folder / "in.jpg", decode(upload), to_bytes(scene[MARGIN:-MARGIN, MARGIN:-MARGIN]))
    theirs = psnr(decode((folder / "out.jpg").read_bytes()), pair.sharp) - psnr(pair.blurred, pair.sharp)
    ours = psnr(done.ours.pixels, pair.sharp) - psnr(pair.blurred, pair.sharp)
    return [
        Row(
            "Deblur 12 MP with `motion`",
            "Richardson-Lucy, 30 iterations",
            done.seconds,
            done.gigabytes,
            f"Gain, dB: {ours:+.1f} / {theirs:+.1f}",
        ),
        Row(
            "The same with no motion data",
            "The same, which is given the kernel",
            (blind.seconds, done.seconds[1]),
            (blind_peak, done.gigabytes[1]),
            f"Gain at the best shift, dB: {gain_db(blind.pixels, pair):+.1f}",
        ),
    ]


def dehaze(folder: Path) -> Row:
    scene, through = mosaic(HEIGHT, WIDTH), np.linspace(0.3, 0.7, HEIGHT, dtype=np.float32)[:, None, None]
    (folder / "in.jpg").write_bytes(
        upload := encode(to_bytes(scene * through + 0.85 * (1 - through)), ".jpg")
    )
    done = contest(
        9,
        lambda x: x.run("dehaze", upload),
        peers.with_pillow,
        folder / "in.jpg",
        folder / "out.jpg",
    )
    ours, theirs = (
        psnr(decode(x), to_bytes(scene)) for x in (done.ours.content, (folder / "out.jpg").read_bytes())
    )
    return Row(
        "Dehaze a 12 MP JPEG",
        "Pillow decoding and encoding it",
        done.seconds,
        done.gigabytes,
        f"PSNR, dB: {ours:.1f} / {theirs:.1f}",
    )


def fuse(folder: Path, stack: Path) -> Row:
    """A real stack has no truth, so quality is that on a generated one."""
    frames = sorted(stack.glob("*.jpg"))
    done = contest(
        5, lambda x: x.run("fuse", *map(Path.read_bytes, frames)), peers.enfuse, frames, folder / "real"
    )
    scene, made = mosaic(600, 800), [folder / f"{index}.jpg" for index in range(5)]
    for index, frame in enumerate(sweep(scene, terraces(600, 800, 5), 5, 5)):
        made[index].write_bytes(encode(moved(frame, 1 + 0.004 * index, 0, (index, 0))[0], ".jpg"))
    known = contest(
        1,
        lambda x: x.run("fuse", *map(Path.read_bytes, made), framing="first"),
        peers.enfuse,
        made,
        folder / "made",
    )
    ours, theirs = (
        psnr(decode(x)[20:-20, 20:-20], to_bytes(scene)[20:-20, 20:-20])
        for x in (known.ours.content, (folder / "made/enfused.jpg").read_bytes())
    )
    quality = f"PSNR on a generated stack, dB: {ours:.1f} / {theirs:.1f}"
    return Row(
        f"Fuse {len(frames)} frames",
        "`align_image_stack` and `enfuse`",
        done.seconds,
        done.gigabytes,
        quality,
    )


def stabilize(folder: Path, clip: Path) -> Row:
    """The clip is scaled to 1080p first."""
    video, encoder = folder / "in.mp4", ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]
    scale = "scale=1920:1080:force_original_aspect_ratio=decrease:force_divisible_by=2"
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-i", clip, "-vf", scale, *encoder, video], check=True
    )
    done = contest(3, lambda x: x.run("stabilize", video.read_bytes()), peers.vid_stab, video, folder)
    (folder / "ours.mp4").write_bytes(done.ours.content)
    ours, theirs = (_jitter(folder / name) for name in ("ours.mp4", "steadied.mp4"))
    work = f"Stabilize {done.ours.job['output']['frames']} frames of 1080p"
    sizes = " / ".join(f"{(folder / name).stat().st_size / 1e6:.1f}" for name in ("ours.mp4", "steadied.mp4"))
    quality = f"Jitter, px: {ours:.2f} / {theirs:.2f}. Size, MB: {sizes}"
    return Row(work, "Two-pass vid.stab", done.seconds, done.gigabytes, quality)


def _jitter(path: Path) -> float:
    video = VideoFile(path, path.name, Limits())
    mesh = Mesh.for_aspect(video.upright_aspect)
    working = video.working_format()
    proxies = (proxy_from(working.planes(frame)[0], mesh, video.turns) for frame in video.frames())
    return steadiness(mesh, analyse(proxies, mesh)[0])[1]


def classify(folder: Path) -> Row:
    photos = data.astronaut(), data.coffee(), data.chelsea(), data.rocket(), data.stereo_motorcycle()[0]
    tiles = [
        x[y : y + SIDE, at : at + SIDE]
        for x in photos
        for y in range(0, len(x) - SIDE, SIDE)
        for at in range(0, x.shape[1] - SIDE, SIDE)
    ]
    tiles, rng = [tile for tile in tiles if tile.std((0, 1)).mean() > 20], np.random.default_rng(0)
    frames, labels = [another_shot(tile, rng) for tile in tiles], list[str]()

    def job(service: Service) -> Measured:
        files = [("images", (f"{index}.png", encode(tile, ".png"))) for index, tile in enumerate(tiles)]
        service.http.put("/v1/galleries/tiles", files=files).raise_for_status()
        answers = [service.run("classify", encode(frame, ".png"), gallery="tiles") for frame in frames]
        labels[:] = [x.job["output"]["predictions"][0]["label"] for x in answers]
        return Measured(b"", {}, sum(x.seconds for x in answers))

    done = contest(1, job, peers.sift, tiles, frames, folder / "labels.json")
    ours, theirs = (
        np.mean([int(label) == index for index, label in enumerate(found)])
        for found in (labels, json.loads((folder / "labels.json").read_text()))
    )
    work = f"Match {len(frames)} spun frames to as many references"
    return Row(
        work,
        "OpenCV's SIFT",
        done.seconds,
        done.gigabytes,
        f"Right, %: {100 * ours:.0f} / {100 * theirs:.0f}",
    )

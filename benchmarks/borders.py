"""What `borders=fill` costs beside `crop` on a real clip, and the worker's memory as that clip grows."""

import argparse
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from benchmarks.harness import serving

MAX_TIME_RATIO, MAX_MEMORY_RATIO = 2.0, 1.15


def repeated(clip: Path, times: int, target: Path) -> Path:
    """The clip's picture, played so many times over, without encoding it again."""
    with av.open(target, "w") as output:
        stream, start = None, 0
        for _ in range(times):
            with av.open(clip) as source:
                video = source.streams.video[0]
                stream, end = stream or output.add_stream_from_template(video), start
                for packet in source.demux(video):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = packet.pts + start, packet.dts + start, stream
                        end = max(end, packet.pts + (packet.duration or 1))
                        output.mux(packet)
                start = end
    return target


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.borders", description=__doc__)
    parser.add_argument("clip", type=Path, help="a shaky MP4 or MOV of a few seconds, in 1080p")
    parser.add_argument("--rounds", type=int, default=3, help="how often each is timed")
    parser.add_argument("--longer", type=int, default=5, help="how many times longer the long clip is")
    args = parser.parse_args()

    seconds: dict[str, list[float]] = {"crop": [], "fill": []}
    with serving() as service, TemporaryDirectory() as folder:
        for _ in range(args.rounds):
            for borders, found in seconds.items():
                done = service.run("stabilize", args.clip.read_bytes(), borders=borders)
                if done.job["output"]["unchanged"]:
                    raise SystemExit("The clip needs no stabilizing, so there is nothing to time.")
                found.append(done.seconds)
        crop, fill = map(statistics.median, seconds.values())
        frames, short = done.job["output"]["frames"], service.peak_gigabytes()
        print(
            f"{frames} frames: crop {crop:.1f} s, fill {fill:.1f} s, {fill / crop:.2f} times as long",
            flush=True,
        )
        longer = repeated(args.clip, args.longer, Path(folder, "long.mov"))
        service.run("stabilize", longer.read_bytes(), borders="fill")
        growth = service.peak_gigabytes() / short
    print(
        f"Peak memory with fill: {short:.2f} GB, and {growth:.2f} times that for {args.longer * frames} frames"
    )
    if fill > MAX_TIME_RATIO * crop or growth > MAX_MEMORY_RATIO:
        raise SystemExit(
            f"The targets are {MAX_TIME_RATIO} times the time, and {MAX_MEMORY_RATIO} times the memory."
        )


if __name__ == "__main__":
    main()

"""The result is the same kind of file as its source."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from skimage import data

from restora.errors import InputError
from restora.media.video.hdr import hdr10_of
from restora.media.video.subtitles import PLAIN_STYLE
from restora.media.video.tags import later_timecode
from tests.clips import film, numbers_in, tremor, write_recording, write_video
from tests.engine.video_runs import Keep, NeedsNothing, codecs_of, frames_of, run

AAC, PCM = ("aac", 48_000, "stereo"), ("pcm_s24le", 48_000, "stereo")
HDR10 = {
    "master-display": "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)",
    "max-cll": "1000,400",
}
PLACE = "+47.3712+008.5412/"
MILLISECOND = Fraction(1, 1000)
Flag = av.stream.Disposition


def subtitles(file, cues):
    """Add a subtitle track, and return its packets. Each cue is a start and an end in ms, and a text."""
    is_matroska = file.format.name == "matroska"
    track = file.add_stream("subrip" if is_matroska else "mov_text", time_base=MILLISECOND)
    track.codec_context.subtitle_header = PLAIN_STYLE
    track.metadata["language"], track.disposition = "spa", Flag.default
    for start, end, text in cues:
        packet = av.Packet((b"" if is_matroska else struct.pack(">H", len(text.encode()))) + text.encode())
        packet.stream, packet.time_base = track, MILLISECOND
        packet.pts, packet.dts, packet.duration = start, start, end - start
        yield packet


def cues_in(path):
    with av.open(path) as container:
        packets = [packet for packet in container.demux(subtitles=0) if packet.size > 2]
        return [
            (round(x.pts * x.time_base * 1000), round(x.duration * x.time_base * 1000), bytes(x)[2:].decode())
            for x in packets
        ]


def as_a_master(file):
    file.streams[0].metadata["timecode"] = "10:00:59:20"
    for track, language, flags in zip(file.streams.audio, ("ita", "jpn"), (0, Flag.default), strict=True):
        track.metadata["language"], track.disposition = language, flags
    parts = enumerate([(0, 800, "One"), (800, 2000, "Two")])
    file.set_chapters(
        [
            {"id": n, "start": a, "end": b, "time_base": MILLISECOND, "metadata": {"title": title}}
            for n, (a, b, title) in parts
        ]
    )
    return subtitles(file, [(100, 400, "Early"), (400, 900, "Olé"), (1400, 1900, "Late")])


def with_box(path, parents, box):
    """Append `box` to the last box of each of `parents`, in a file whose index is at its end."""
    content = bytearray(path.read_bytes())
    for parent in parents:
        at = content.rindex(parent) - 4
        (size,) = struct.unpack_from(">I", content, at)
        struct.pack_into(">I", content, at, size + len(box))
    at, size = (at, size) if parents else (len(content), 0)
    path.write_bytes(content[: at + size] + box + content[at + size :])
    return path


def box(kind, content):
    return struct.pack(">I4s", 8 + len(content), kind) + content


def picture_bytes(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(video=0)]


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    path = tmp_path_factory.mktemp("master") / "in.mov"
    return write_recording(
        path, 60, "prores", {"profile": "1"}, [PCM, PCM], prepare=as_a_master, pix_fmt="yuv422p10le"
    )


def test_a_prores_master_comes_back_as_one(master):
    outcome = run(master)
    result = outcome.result.path
    assert (result.suffix, outcome.result.media_type, outcome.warnings) == (".mov", "video/quicktime", [])
    assert codecs_of(result) == ["prores", "pcm_s24le", "pcm_s24le", "mov_text"]
    assert cues_in(result) == cues_in(master)
    with av.open(result) as ours, av.open(master) as theirs:
        picture = ours.streams.video[0]
        assert (picture.profile, picture.pix_fmt, picture.metadata["timecode"]) == (
            "LT",
            "yuv422p10le",
            "10:00:59:20",
        )
        assert [(x.language, bool(x.disposition)) for x in list(ours.streams)[1:4]] == [
            ("ita", False),
            ("jpn", True),
            ("spa", True),
        ]
        samples = [b"".join(map(bytes, file.demux(audio=0))) for file in (ours, theirs)]
        assert samples[0] == samples[1]


@pytest.mark.parametrize("format", ["mov", "mp4"])
def test_subtitles_chapters_and_timecode_are_trimmed_in_step(master, format):
    result = run(master, start_s=0.5, end_s=1.5, format=format).result.path
    assert codecs_of(result)[:2] == {"mov": ["prores", "pcm_s24le"], "mp4": ["hevc", "aac"]}[format]
    assert cues_in(result) == [(0, 400, "Olé"), (900, 100, "Late")]
    with av.open(result) as container:
        chapters = [
            (x["metadata"]["title"], float(x["start"] * x["time_base"])) for x in container.chapters()
        ]
        assert chapters == [("One", 0), ("Two", 0.3)]
        assert container.streams.video[0].metadata["timecode"] == "10:01:00:05"


def test_an_output_url_that_ends_in_mp4_gets_an_mp4(master):
    assert run(master, output_url="s3://b/a.MP4", end_s=0.1).result.media_type == "video/mp4"


def test_drop_frame_timecode_skips_only_the_labels_that_it_should():
    labels = [
        f"00:{minute:02}:{second:02};{frame:02}"
        for minute in range(22)
        for second in range(60)
        for frame in range(30)
        if second or frame > 1 or minute % 10 == 0
    ]
    pairs = np.sort(np.random.default_rng(0).integers(0, len(labels), (500, 2))).tolist()
    for start, end in [*pairs, (0, 1800), (1, 17982)]:
        assert later_timecode(labels[start], end - start, 30) == labels[end]
    assert later_timecode("23:59:59:24", 1, 25) == "00:00:00:00"


def test_matroskas_subtitles_become_timed_text_and_overlapping_cues_are_shown_together(tmp_path):
    cues = [(100, 900, "<i>Olé</i>"), (500, 1200, "Two")]
    outcome = run(write_recording(tmp_path / "in.mkv", prepare=lambda file: subtitles(file, cues)))
    assert cues_in(outcome.result.path) == [(100, 400, "Olé"), (500, 400, "Olé\nTwo"), (900, 300, "Two")]
    assert "subrip" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("source", "codec", "expected", "lost"),
    [
        ("yuv422p", None, "yuv422p", None),
        ("yuv444p", None, "yuv444p", None),
        ("yuv422p10le", None, "yuv422p10le", None),
        ("yuv422p", "h264", "yuv420p", "4:2:0"),
        ("yuv420p", "prores", "yuv422p10le", None),
        ("yuvj420p", "prores", "yuv422p10le", None),
    ],
)
def test_the_chroma_layout_stays_unless_the_codec_rules_it_out(tmp_path, source, codec, expected, lost):
    path = write_recording(tmp_path / "in.mp4", 5, sounds=[AAC], pix_fmt=source)
    outcome = run(path, codec=codec, quality=90)
    before, after = frames_of(path)[2], frames_of(outcome.result.path)[2]
    assert after.format.name == expected
    assert codecs_of(outcome.result.path)[1][:3] == ("pcm" if codec == "prores" else "aac")
    assert [lost in note for note in outcome.warnings] == [True] * bool(lost)
    assert np.abs(after.to_ndarray(format="rgb24") - before.to_ndarray(format="rgb24").astype(int)).mean() < 4


@pytest.mark.parametrize("width", [64, 65])
def test_prores_4444_keeps_its_alpha(tmp_path, width):
    pixels = np.full((48, width, 4), 200, np.uint8)
    pixels[..., 3] = np.linspace(0, 255, width)
    with av.open(path := tmp_path / "in.mov", "w") as file:
        video = file.add_stream(
            "prores_ks", 30, {"profile": "4"}, width=width, height=48, pix_fmt="yuva444p10le"
        )
        file.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgba")) + video.encode())
    np.testing.assert_allclose(frames_of(run(path).result.path)[0].to_ndarray(format="rgba"), pixels, atol=2)
    assert any("Transparency" in note for note in run(path, codec="h264").warnings)


@pytest.mark.parametrize("codec", [None, "h264"])
def test_hdr10_metadata_and_chroma_siting_stay(tmp_path, codec):
    settings = ":".join(f"{name}={value}" for name, value in (HDR10 | {"log-level": "none"}).items())
    options = {"x265-params": settings, "chroma_sample_location": "topleft"}
    path = write_recording(tmp_path / "in.mp4", 4, "libx265", options, pix_fmt="yuv420p10le", color_trc=16)
    result = run(path, codec=codec).result.path
    assert hdr10_of(frames_of(result)[0]) == HDR10
    colour = run(result).output["seen"][0].colour
    assert (colour.chroma_origin, colour.transfer, colour.bits) == ((0, 0), 16, 8 if codec else 10)


def test_a_prores_masters_hdr10_boxes_stay(tmp_path):
    path = write_recording(tmp_path / "in.mov", 3, "prores", {"profile": "3"}, pix_fmt="yuv422p10le")
    display = struct.pack(">8H2I", 13250, 34500, 7500, 3000, 34000, 16000, 15635, 16450, 10_000_000, 50)
    boxes = box(b"mdcv", display) + box(b"clli", struct.pack(">2H", 1000, 400))
    with_box(path, [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"apch"], boxes)
    outcome = run(path, max_side=32)
    assert (hdr10_of(frames_of(outcome.result.path)[0]), outcome.warnings) == (HDR10, [])
    assert numbers_in(outcome.result.path) == [0, 1, 2]


def test_max_side_reduces_the_work_and_steps_are_told_both_sizes(tmp_path):
    path = write_video(tmp_path / "in.mp4", [data.astronaut()[:90, :160]] * 2, rotation=90)
    outcome = run(path, max_side=65)
    clip, frame = outcome.output["clip"], frames_of(outcome.result.path)[0]
    assert (clip.source_size, clip.working_size) == ((90, 160), (36, 64))
    assert (frame.height, frame.width, frame.rotation) == (*outcome.output["seen"][0].luma().shape, 90)
    with pytest.raises(InputError, match="max_side: the frames would be 20 by 12"):
        run(path, max_side=20)


def test_the_default_size_is_near_the_sources_and_an_explicit_quality_is_a_crf(tmp_path):
    frames = film(data.astronaut(), tremor(60, 2, 300), (256, 144), 300)
    path = write_video(tmp_path / "in.mp4", frames, options={"crf": "27", "preset": "veryfast"})
    default, explicit = (run(path, segment_frames=99, quality=x).result.path for x in (None, 80))
    assert (
        0.8
        < default.stat().st_size / path.stat().st_size
        < 1.3
        < explicit.stat().st_size / path.stat().st_size
    )
    assert b"crf=18.0" in explicit.read_bytes()


def test_a_clip_that_needs_nothing_is_its_own_bytes(tmp_path, master):
    for path in (write_recording(tmp_path / "in.mp4", sounds=[AAC]), master):
        outcome = run(path, NeedsNothing)
        assert outcome.result.path.read_bytes() == path.read_bytes()
        assert (outcome.output["frames"], outcome.output["seen"]) == (60, [])


@pytest.mark.parametrize("name", ["in.mov", "in.mkv", "in.ts"])
def test_a_clip_that_needs_nothing_changes_container_without_being_encoded(tmp_path, name):
    path = write_recording(tmp_path / name, sounds=[AAC], start_s=1)
    result = run(path, NeedsNothing).result.path
    assert (result.read_bytes()[8:12], codecs_of(result)) == (b"isom", ["h264", "aac"])
    for ours, theirs in zip(frames_of(result), frames_of(path), strict=True):
        np.testing.assert_array_equal(ours.to_ndarray(), theirs.to_ndarray())


def test_a_clip_that_needs_nothing_is_still_trimmed_reduced_or_converted(tmp_path):
    path = write_recording(tmp_path / "in.mp4", 12)
    assert numbers_in(run(path, NeedsNothing, end_s=0.1).result.path) == [0, 1, 2]
    assert frames_of(run(path, NeedsNothing, max_side=32).result.path)[0].width == 32
    assert codecs_of(run(path, NeedsNothing, codec="prores").result.path) == ["prores"]


def tagged(path):
    return write_recording(path, 12, prepare=lambda file: file.metadata.update(location=PLACE))


def with_telemetry(text):
    return lambda path: write_recording(path, 12, prepare=lambda file: subtitles(file, [(0, 300, text)]))


def with_data_track(path):
    def add_track(file):
        packet, track = av.Packet(b"DEVC GPS5 47.3712"), file.add_data_stream("bin_data")
        track.time_base = MILLISECOND
        packet.stream = track
        packet.time_base = MILLISECOND
        packet.pts = 0
        packet.dts = 0
        packet.duration = 300
        return [packet]

    return write_recording(path, 12, prepare=add_track)


LOCATED = {
    "a tag": (tagged, b"loci"),
    "XMP": (lambda path: with_box(write_recording(path, 12), [], box(b"uuid", b"<GPSLatitude>47.3712")), b"47.37"),
    "a maker's box": (lambda path: with_box(write_recording(path, 12), [b"moov"], box(b"zzzz", b"47.3712")), b"47.37"),
    "DJI's subtitles": (with_telemetry("F/2.8, GPS (8.5412, 47.3712, 19)"), b"47.37"),
    "newer DJI subtitles": (with_telemetry("[iso : 100] [latitude: 47.371]"), b"47.37"),
    "NMEA": (with_telemetry("$GPRMC,1,A,4722.2,N"), b"4722.2"),
    "a data track": (with_data_track, b"47.37"),
}  # fmt: skip


@pytest.mark.parametrize("kind", LOCATED)
def test_the_location_goes_from_every_place_unless_it_is_asked_for(tmp_path, kind):
    write, trace = LOCATED[kind]
    path = write(tmp_path / "in.mp4")
    assert trace in path.read_bytes()
    encoded, copied = (run(path, step).result.path for step in (Keep, NeedsNothing))
    assert trace not in encoded.read_bytes() + copied.read_bytes()
    assert picture_bytes(copied) == picture_bytes(path)
    assert run(path, NeedsNothing, keep_location=True).result.path.read_bytes() == path.read_bytes()
    if "subtitles" in kind or kind == "a tag":
        assert trace in run(path, keep_location=True).result.path.read_bytes()


@pytest.mark.parametrize("format", ["mp4", "mov"])
def test_capture_tags_and_a_tracks_title_stay(tmp_path, format):
    tags = {"title": "Día", "artist": "Ana", "copyright": "Ana"}
    tags |= {"make": "Acme", "model": "One"} if format == "mov" else {}

    def describe(file):
        file.metadata.update(tags)
        file.streams.audio[0].metadata["title"] = "Commentary"

    path = write_recording(tmp_path / "in.mkv", 3, sounds=[AAC], prepare=describe)
    with av.open(run(path, format=format).result.path) as container:
        assert {key: container.metadata.get(key) for key in tags} == tags
        assert container.streams.audio[0].metadata["name"] == "Commentary"


def test_a_step_that_removes_flicker_gets_less_of_it_from_the_encoder(tmp_path):
    class Steady(Keep):
        removes_flicker = True

    scene = cv2.GaussianBlur(data.coffee(), (0, 0), 2)
    drift = (np.float32([[1, 0, -0.3 * number], [0, 1, 0]]) for number in range(40))
    path = write_video(
        tmp_path / "drift.mp4", [cv2.warpAffine(scene, x, (320, 240)) for x in drift], options={"qp": "0"}
    )

    def flicker_added(step):
        before, after = (
            np.array([frame.to_ndarray(format="yuv420p")[:240].mean() for frame in frames_of(file)])
            for file in (path, run(path, step, segment_frames=40, quality=70).result.path)
        )
        return np.diff(after - before, 2).std()

    assert flicker_added(Steady) < 0.7 * flicker_added(Keep)

"""Any ordinary clip comes through, whole or trimmed, with its sound in step."""

from fractions import Fraction

import av
import numpy as np
import pytest

from restora.errors import InputError
from restora.limits import Limits
from restora.media.video import decoding
from restora.media.video.reading import video_header
from tests.clips import RATE, beeps_in, numbers_in, write_recording
from tests.engine.video_runs import Keep, codecs_of, frames_of, run, times_of

AAC = ("aac", 48_000, "mono")
KINDS = {
    "MP4": {"name": "in.mp4", "sounds": [AAC]},
    "open GOPs": {"name": "in.mp4", "sounds": [AAC], "options": {"g": "12", "x264-params": "open-gop=1"}},
    "late Matroska": {"name": "in.mkv", "sounds": [("flac", 44_100, "stereo")], "start_s": 3600},
    "WebM": {"name": "in.webm", "codec": "libvpx", "sounds": [("libopus", 48_000, "stereo")]},
    "late transport stream": {"name": "in.ts", "sounds": [AAC], "start_s": 3600},
    "a clock that wraps": {"name": "in.ts", "sounds": [("ac3", 48_000, "5.1")], "start_s": 95_443},
    "MPEG-2": {
        "name": "in.ts",
        "codec": "mpeg2video",
        "options": {"bf": "2"},
        "sounds": [("mp2", 48_000, "stereo")],
        "start_s": 1,
    },
    "H.264 in AVI": {"name": "in.avi", "sounds": [("pcm_u8", 11_025, "mono")]},
    "MPEG-4 in AVI": {
        "name": "in.avi",
        "codec": "mpeg4",
        "options": {"bf": "2"},
        "sounds": [("pcm_s16le", 22_050, "mono")],
    },
    "ProRes": {
        "name": "in.mov",
        "codec": "prores",
        "pix_fmt": "yuv422p10le",
        "sounds": [("pcm_s24le", 48_000, "stereo")],
    },
}


@pytest.fixture(scope="module", params=KINDS)
def recording(request, tmp_path_factory):
    options = dict(KINDS[request.param])
    return write_recording(tmp_path_factory.mktemp("clip") / options.pop("name"), 75, **options)


def beep_s(path):
    """AVI does not store when a frame is shown, so its sound is in step only to within a frame."""
    if path.suffix == ".avi":
        return pytest.approx(1, abs=0.04)
    return pytest.approx(beeps_in(path)[0][0], abs=0.002)


def test_every_frame_comes_through_at_even_times_from_zero(recording):
    result = run(recording).result.path
    assert numbers_in(result) == list(range(75))
    np.testing.assert_allclose(times_of(result), np.arange(75) / RATE, atol=0.001)
    beeps, seconds = beeps_in(result)
    assert beeps == [beep_s(recording)]
    assert seconds == pytest.approx(2.5, abs=0.07)


@pytest.mark.parametrize(("first", "end"), [(7, 40), (25, 74)])
def test_a_trim_is_exact_to_the_frame_and_its_sound_stays_in_step(recording, first, end):
    outcome = run(recording, start_s=round(first / RATE, 3), end_s=round(end / RATE, 3))
    result, clip = outcome.result.path, outcome.output["clip"]
    assert numbers_in(result) == list(range(first, end))
    assert (clip.first_frame, clip.start_s) == (first, pytest.approx(first / RATE, abs=0.001))
    assert [time + first / RATE for time in beeps_in(result)[0]] == [beep_s(recording)]
    with av.open(result) as container:
        assert container.duration / av.time_base == pytest.approx((end - first) / RATE, abs=0.002)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.ts", "in.avi"])
def test_a_trim_decodes_little_more_than_it_keeps(tmp_path, monkeypatch, name):
    path, decoded, timed = write_recording(tmp_path / name, 250), [], decoding.timed_frames
    monkeypatch.setattr(decoding, "timed_frames", lambda *a: (decoded.append(0) or x for x in timed(*a)))
    outcome = run(path, start_s=7, end_s=7.2)
    assert len(decoded) < 100
    assert (numbers_in(outcome.result.path), outcome.output["clip"].first_frame) == (
        list(range(210, 216)),
        210,
    )


def test_a_trim_that_keeps_no_frame_is_refused_by_name(tmp_path):
    path = write_recording(tmp_path / "in.mp4", 10)
    for field, fields in {"start_s": {"start_s": 0.32}, "end_s": {"start_s": 0.11, "end_s": 0.12}}.items():
        with pytest.raises(InputError, match=f"{field}: the video has no frame"):
            run(path, **fields)


def test_a_reference_is_trimmed_with_the_video(tmp_path):
    differences = []

    class Compare(Keep):
        def meter(self, numbers, plan):
            return self

        def add(self, before, after, reference):
            differences.append(np.abs(before.luma() - reference.luma().astype(int)).max())

        def scores(self):
            return {}

    path = write_recording(tmp_path / "in.mp4")
    run(path, Compare, reference=path, start_s=0.5, end_s=1.5)
    assert differences == [0] * 30


@pytest.mark.parametrize(
    ("starts", "last_sound"),
    [((1, 3, 5), AAC), ((1, 1, 1), AAC), ((900, 1, 5000), AAC), ((1, 1, 1), ("aac", 44_100, "stereo"))],
)
def test_joined_transport_streams_play_one_after_another(tmp_path, starts, last_sound):
    parts = [
        write_recording(tmp_path / f"{index}.ts", sounds=[sound], start_s=start).read_bytes()
        for index, (start, sound) in enumerate(zip(starts, (AAC, AAC, last_sound), strict=True))
    ]
    (path := tmp_path / "in.ts").write_bytes(b"".join(parts))
    assert video_header(path, "video", Limits()).frames >= 180
    result = run(path).result.path
    assert numbers_in(result) == list(range(60)) * 3
    np.testing.assert_allclose(times_of(result), np.arange(180) / RATE, atol=0.001)
    assert beeps_in(result)[0] == pytest.approx([1, 3, 5], abs=0.04)
    assert numbers_in(run(path, start_s=4.5, end_s=4.6).result.path) == [15, 16, 17]


@pytest.mark.parametrize(
    ("name", "sound"),
    [
        ("in.avi", ("libmp3lame", 11_025, "mono")),
        ("in.mov", ("adpcm_ima_qt", 8_000, "mono")),
        ("in.mkv", ("pcm_s24le", 192_000, "7.1")),
        ("in.mkv", ("pcm_s16le", 48_000, "FL+FR+FC+LFE+BL+BR+FLC+FRC+BC+SL")),
    ],
)
def test_unusual_sound_comes_through(tmp_path, name, sound):
    result = run(write_recording(tmp_path / name, sounds=[sound])).result.path
    assert codecs_of(result) == ["h264", "aac"]
    beeps, seconds = beeps_in(result)
    assert (len(beeps), seconds) == (1, pytest.approx(2, abs=0.2))


@pytest.mark.parametrize("codec", ["aac", "mp2"])
@pytest.mark.parametrize("seed", range(4))
def test_no_damage_to_the_sound_fails_a_job(tmp_path, codec, seed):
    source = write_recording(tmp_path / "a.ts", sounds=[(codec, 48_000, "mono")], start_s=20)
    rng = np.random.default_rng(seed)
    with av.open(source) as given, av.open(path := tmp_path / "in.ts", "w") as damaged:
        streams = [damaged.add_stream_from_template(stream) for stream in given.streams]
        late = 0
        for packet in filter(lambda packet: packet.size, given.demux()):
            if packet.stream.type == "audio":
                late += rng.choice([0, 9_000, 90_000 * 3600], p=[0.9, 0.08, 0.02])
                packet.pts = packet.dts = packet.pts + int(late)
                if rng.random() < 0.05:
                    packet.update(bytes(packet)[:7] + rng.bytes(packet.size - 7))
            packet.stream = streams[packet.stream.index]
            damaged.mux(packet)
    result = run(path).result.path
    assert numbers_in(result) == list(range(60))
    with av.open(result) as container:
        assert 1 < container.streams.audio[0].duration * container.streams.audio[0].time_base < 6


def test_interlaced_frames_lose_their_combing_wherever_the_work_starts(tmp_path):
    with av.open(path := tmp_path / "in.ts", "w") as file:
        video = file.add_stream(
            "libx264", RATE, {"x264-params": "tff=1", "crf": "10", "g": "10"}, width=192, height=48
        )
        for number in range(45):
            pixels = np.zeros((48, 192, 3), np.uint8)
            for field in (0, 1):
                pixels[field::2, 4 * number + 2 * field :][:, :8] = 255
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts, picture.time_base = number, Fraction(1, RATE)
            file.mux(video.encode(picture))
        file.mux(video.encode())

    def combing(path):
        return np.mean(
            [np.abs(np.diff(x.to_ndarray(format="gray").astype(int), axis=0)) for x in frames_of(path)]
        )

    whole, trimmed = run(path), run(path, start_s=40 / RATE)
    assert combing(whole.result.path) < 0.2 * combing(path)
    assert len(times_of(whole.result.path)) == 45
    assert "deinterlaced" in whole.warnings[0]
    np.testing.assert_array_equal(trimmed.output["seen"][0].luma(), whole.output["seen"][40].luma())


@pytest.mark.parametrize("count", [40, 900])
def test_a_file_that_states_no_duration_still_has_a_frame_count(tmp_path, count):
    with (
        av.open(write_recording(tmp_path / "a.mp4", count, options={"preset": "ultrafast"})) as given,
        av.open(path := tmp_path / "in.mkv", "w", container_options={"live": "1"}) as live,
    ):
        stream = live.add_stream_from_template(given.streams[0])
        for packet in filter(lambda packet: packet.size, given.demux()):
            packet.stream = stream
            live.mux(packet)
    header = video_header(path, "video", Limits())
    assert (header.stated, header.frames) == (False, pytest.approx(count, rel=0.2))

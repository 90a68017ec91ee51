import pytest

from restora.media.video.encoding import PACKET, joined_packets


@pytest.mark.parametrize(("given", "expected"), [(4626861131739612774, 1024), (-(2**62), -511), (0, 0)])
def test_a_last_segment_of_one_frame_gets_a_possible_decoding_time(tmp_path, given, expected):
    for name, times in {"first": [(0, -1024), (512, -512)], "last": [(1024, given)]}.items():
        (tmp_path / name).write_bytes(b"".join(PACKET.pack(*pair, 512, 1, True) + b"x" for pair in times))
    packets = joined_packets([tmp_path / "first", tmp_path / "last"])
    assert [packet.dts for packet in packets] == [-1024, -512, expected]

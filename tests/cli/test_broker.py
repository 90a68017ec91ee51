"""The embedded broker after a power cut."""

import pytest

from restora.cli.append_log import AppendLog
from restora.cli.broker import broker_of
from restora.service.connection import connect


@pytest.mark.parametrize("bundled", [False, True])
def test_a_tail_of_zeros_is_cut_off_wherever_it_starts_and_a_copy_is_kept(tmp_path, monkeypatch, bundled):
    if bundled:
        monkeypatch.setenv("PATH", "")
    with broker_of(tmp_path) as url, connect(url) as redis:
        redis.set("acknowledged", 1)
        safe = (path := AppendLog(tmp_path / "broker").current()).stat().st_size
        redis.pipeline().set("a", "x" * 20).set("b", 2).execute()
    whole = path.read_bytes()
    for length in (safe + 1, safe + 19, safe + 50, len(whole) - 1, len(whole)):
        path.write_bytes(damaged := whole[:length] + bytes(1_100_000))
        with broker_of(tmp_path) as url, connect(url) as redis:
            assert (redis.get("acknowledged"), redis.exists("a", "b")) == ("1", 2 * (length == len(whole)))
        (copy,) = tmp_path.glob("broker/*.damaged-*")
        assert copy.read_bytes() == damaged
        copy.unlink()

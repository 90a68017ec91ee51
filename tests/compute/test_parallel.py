import threading
from itertools import count

import pytest
import torch

from restora.compute.parallel import in_background, parallel_map, prefetched
from restora.compute.pixels import to_planes
from restora.compute.tiling import TILE_SHARE
from restora.tasks.deblur.method.frame import deblur
from restora.tasks.deblur.method.motion import RigidMotion
from restora.tasks.deblur.method.noise import noise_bands
from tests.pictures import blurred_pair


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_pieces_run_at_once_on_a_thread_each_and_come_in_order():
    both = threading.Barrier(2, timeout=60)

    def work(piece):
        both.wait()
        return piece, torch.get_num_threads(), torch.is_inference_mode_enabled()

    assert list(parallel_map(work, range(6))) == [(piece, 1, True) for piece in range(6)]
    assert torch.get_num_threads() == 2


def test_work_in_the_background_has_one_thread_and_leaves_the_rest_to_its_caller():
    both = threading.Barrier(2, timeout=60)
    with in_background(lambda: (both.wait(), torch.get_num_threads())[1]) as result:
        both.wait()
        assert (result(), torch.get_num_threads()) == (1, 2)
        assert list(parallel_map(lambda _: both.wait() < 2, range(2))) == [True, True]


def test_a_failure_stops_the_pieces_that_are_left():
    started = []
    with pytest.raises(ZeroDivisionError):
        list(parallel_map(lambda piece: started.append(piece) or 1 / piece, range(100)))
    assert len(started) <= 3


def test_an_endless_stream_is_drawn_only_as_far_as_the_lanes_reach():
    stream = count()
    assert next(parallel_map(abs, stream)) == 0
    assert next(stream) == 3


def test_prefetching_draws_ahead_on_another_thread_which_ends_with_the_block():
    threads, third_drawn = [], threading.Event()

    def pieces():
        for number in count():
            threads.append(threading.current_thread())
            if number == 2:
                third_drawn.set()
            yield number

    with prefetched(pieces(), 2) as drawn:
        assert next(drawn) == 0
        assert third_drawn.wait(60)
    assert len(threads) == 3
    assert not threads[0].is_alive()


def test_a_prefetched_error_comes_after_the_pieces_before_it():
    with prefetched((1 / piece for piece in (1, 2, 0, 4)), 4) as drawn:
        assert [next(drawn), next(drawn)] == [1, 0.5]
        with pytest.raises(ZeroDivisionError):
            next(drawn)


def test_a_deblurred_photo_does_not_depend_on_the_cores(deblur_network):
    image, token, results = to_planes(blurred_pair(160, 320)[0]), TILE_SHARE.set(1 / 25), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        results.append(
            deblur(deblur_network, image, RigidMotion(shift=(9, 3)), noise_bands(image), 2.2).image
        )
    TILE_SHARE.reset(token)
    torch.testing.assert_close(*results, atol=2e-3, rtol=0)

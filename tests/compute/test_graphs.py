from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from restora.compute.graphs import KEPT_GRAPHS, replayed, use_graphs


@pytest.fixture(autouse=True)
def graphs():
    use_graphs(True)
    yield
    use_graphs(False)


def scaled(values, factor):
    return [values * factor, values.sum()]


def test_each_call_keeps_its_own_result(device):
    calls = [(size, value, factor) for size in (2, 3) for factor in (2, 5) for value in (1.0, 7.0)]
    results = [replayed(scaled, torch.full((n,), value, device=device), factor) for n, value, factor in calls]
    for (size, value, factor), (products, total) in zip(calls, results, strict=True):
        assert (products.tolist(), total.item()) == ([value * factor] * size, value * size)


def test_threads_share_more_graphs_than_are_kept(device):
    def total(number):
        values = torch.full((1 + number % (KEPT_GRAPHS + 5),), float(number), device=device)
        return replayed(scaled, values, 1)[1].item() / len(values)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(200))) == list(range(200))


@pytest.mark.cuda
def test_a_gpu_runs_the_python_code_only_to_record_it():
    calls = []

    def counted(values):
        calls.append(values.shape)
        return [values + 1]

    results = [replayed(counted, torch.full((2,), float(n), device="cuda"))[0][0].item() for n in range(5)]
    assert (results, len(calls)) == ([1, 2, 3, 4, 5], 2)

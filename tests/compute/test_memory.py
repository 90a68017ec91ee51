import pytest
import torch

from restora.compute.memory import in_batches

NO_MEMORY = [
    torch.OutOfMemoryError(),
    RuntimeError("The following operation failed in the TorchScript interpreter.\nCUDA out of memory."),
    RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
    RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("cusolver error: CUSOLVER_STATUS_INTERNAL_ERROR, when calling `cusolverDnCreate(handle)`."),
]


@pytest.mark.parametrize("error", NO_MEMORY)
def test_a_lack_of_memory_halves_the_batch_and_repeats_no_finished_one(error):
    tried = []

    def total(batch):
        tried.append((batch[0], len(batch)))
        if batch[0] > 0 and len(batch) > 2:
            raise error
        return sum(batch)

    results = [(list(batch), result) for batch, result in in_batches(total, range(9), 4)]
    assert results == [([0, 1, 2, 3], 6), ([4, 5], 9), ([6, 7], 13), ([8], 8)]
    assert tried == [(0, 4), (4, 4), (4, 2), (6, 2), (8, 1)]


@pytest.mark.parametrize(
    ("error", "sizes"),
    [
        (torch.OutOfMemoryError(), [5, 2, 1]),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), [5]),
        (RuntimeError("cuFFT error: CUFFT_INVALID_SIZE"), [5]),
    ],
)
def test_an_error_that_no_smaller_batch_can_cure_is_raised(error, sizes):
    tried = []

    def fail(batch):
        tried.append(len(batch))
        raise error

    with pytest.raises(type(error)):
        list(in_batches(fail, range(5), 8))
    assert tried == sizes


@pytest.mark.cuda
def test_batches_shrink_to_fit_a_real_gpu():
    def fill(batch):
        return torch.ones(len(batch), 40 << 20, dtype=torch.uint8, device="cuda").amax().item()

    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (100 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        batches = [batch for batch, _ in in_batches(fill, range(64), 64)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert len(batches) > 1
    assert [piece for batch in batches for piece in batch] == list(range(64))

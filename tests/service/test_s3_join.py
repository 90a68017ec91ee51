from hypothesis import given
from hypothesis import strategies as st

from restora.service.s3 import Address, Object
from restora.service.s3_join import MIN_PART_BYTES, PART_BYTES, _parts


@given(st.integers(MIN_PART_BYTES + 1, 50 << 30) | st.integers(PART_BYTES - 2, PART_BYTES + 2))
def test_the_parts_of_a_copy_cover_the_object_once_and_none_is_too_short(size):
    parts = _parts(Object(None, Address("bucket", "key"), size, None))
    ranges = [[int(x) for x in part["CopySourceRange"].removeprefix("bytes=").split("-")] for part in parts]
    assert [first for first, _ in ranges] + [size] == [0] + [last + 1 for _, last in ranges]
    assert all(MIN_PART_BYTES <= last + 1 - first <= PART_BYTES for first, last in ranges)

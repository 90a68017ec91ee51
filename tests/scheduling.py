"""Which tests share a process, and which go first."""

from xdist.scheduler import LoadFileScheduling

SHARING_SERVERS = "tests/cluster/"
# They start first, so that no long file is left to run alone at the end. Those that mostly wait alternate with those
# that compute.
SLOWEST = (
    SHARING_SERVERS,
    "tests/page/",
    "tests/recipes/",
    "tests/test_processes.py",
    "tests/test_docs.py",
    "tests/worker/",
    "tests/tasks/deblur/",
    "tests/test_fault_benchmark.py",
    "tests/tasks/stabilize/",
    "tests/test_backup.py",
    "tests/test_gpu_benchmark.py",
    "tests/test_full_disk.py",
)


def rank(item):
    return next((at for at, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))


class ByFile(LoadFileScheduling):
    """The cluster's files stay together, so that its servers start once."""

    def _split_scope(self, nodeid):
        return SHARING_SERVERS if nodeid.startswith(SHARING_SERVERS) else super()._split_scope(nodeid)

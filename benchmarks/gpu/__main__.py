"""Time each method on a GPU, from 8-bit pixels in host memory to 8-bit pixels in host memory.

The table goes to standard output, and details of each row to standard error.
"""

import argparse
import multiprocessing
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.gpu.measure import Options, describe_machine, measure
from benchmarks.gpu.report import HEADER, details, failed_row, row
from benchmarks.gpu.works import WORKS


def parse_arguments() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}; by default, all")
    add("--device", default="cuda", help="cuda or cuda:N, or cpu for a rehearsal")
    add("--no-cpu", action="store_true", help="skip the comparison with the CPU")
    add("--fuser", action="store_true", help="turn on TorchScript's fuser, which Restora runs without")
    add("--graphs", action="store_true", help="turn on CUDA graphs, which Restora runs without")
    add("--profile", type=Path, metavar="FOLDER", help="save each row's torch.profiler table there")
    add("--scale", type=float, default=1.0, help="shrink each input's sides, and the clip's length, by this")
    add("--seconds", type=float, default=0.7, help="repeat each row for about this long")
    args = parser.parse_args()
    if unknown := [name for name in args.works if name not in WORKS]:
        parser.error(f"{unknown[0]} is not known. Choose from {', '.join(WORKS)}.")
    options = Options(
        args.device, not args.no_cpu, args.fuser, args.graphs, args.profile, args.scale, args.seconds
    )
    return args.works or list(WORKS), options


def new_process() -> ProcessPoolExecutor:
    # A fork spares the imports. It is safe because this process never computes or touches CUDA.
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def main() -> int:
    """The rows run in another process, which is replaced after a failure, since CUDA may not recover from one."""
    names, options = parse_arguments()
    process, failures = new_process(), 0
    print(process.submit(describe_machine, options).result(), HEADER, sep="\n\n", flush=True)
    for name in names:
        try:
            result = process.submit(measure, name, options).result()
        except Exception as error:
            traceback.print_exc()
            print(failed_row(WORKS[name], error), flush=True)
            process.shutdown()
            process, failures = new_process(), failures + 1
        else:
            print(row(WORKS[name], result), flush=True)
            print(details(WORKS[name], result), file=sys.stderr, flush=True)
    process.shutdown()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

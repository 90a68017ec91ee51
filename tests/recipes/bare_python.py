"""`python bare_python.py MODULE ARGUMENTS` runs a module as if only training's packages were installed."""

import atexit
import gc
import runpy
import sys
from importlib.metadata import packages_distributions

NEEDED = {"torch", "numpy", "scipy", "cv2", "PIL"}
WITH_TORCH = {
    *("cuda", "filelock", "fsspec", "functorch", "jinja2", "markupsafe", "mpmath", "networkx", "nvidia"),
    *("setuptools", "sympy", "torchgen", "triton", "typing_extensions"),
}

for name in packages_distributions().keys() - NEEDED - WITH_TORCH - {"restora", "recipes"}:
    sys.modules.setdefault(name, None)  # Importing it now fails.
gc.set_threshold(200_000)  # The run is brief, and mostly imports. See `restora.startup`.
atexit.register(gc.freeze)
sys.path[0] = ""
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__")

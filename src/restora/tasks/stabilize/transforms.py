"""The artifact `transforms`: each frame's warp as JSON, in the format that docs/stabilize.md describes."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from restora.heartbeat import heartbeat
from restora.tasks.stabilize.method.compose import Warps

VERSION = 1
UNITS_PER_PIXEL = 32


def write_transforms(
    plan: Warps, zooms: Sequence[float], times: np.ndarray, borders: str, path: Path
) -> None:
    """Write one frame a line, so that a long clip's are never all in memory as text.

    `zooms` has one for each shot, and `times` are seconds from the source's first frame.
    """
    screen, mesh, box = plan.screen, plan.screen.mesh, plan.screen.upright_picture
    height, width = screen.upright_shape
    header = {
        "format": "restora-transforms",
        "version": VERSION,
        "width": width,
        "height": height,
        "picture": [box.left, box.top, box.width, box.height],
        "borders": borders,
        "rows": mesh.shape[0],
        "columns": mesh.shape[1],
        "units_per_pixel": UNITS_PER_PIXEL,
    }
    to_units = UNITS_PER_PIXEL * np.array([box.width, box.height]) / (2 * mesh.half)
    shots = np.searchsorted(plan.shot_starts, np.arange(len(times)), "right") - 1
    with path.open("w", encoding="utf-8") as file:
        file.write(json.dumps(header)[:-1] + ', "frames": [')
        for number, (time, shot) in enumerate(zip(times.tolist(), shots.tolist(), strict=True)):
            heartbeat()
            frame = {"time": round(time, 6), "shot": shot, "zoom": round(zooms[shot], 6)}
            if plan.moved[number]:
                offsets = np.rint((plan.warps[number] - frame["zoom"] * mesh.vertices) * to_units).astype(int)
                # Neighbouring vertices move alike, so their differences are short numbers.
                frame["dx"], frame["dy"] = np.diff(offsets, axis=1, prepend=0).reshape(-1, 2).T.tolist()
            file.write(("," if number else "") + "\n" + json.dumps(frame, separators=(",", ":")))
        file.write("\n]}\n")

"""Make the files in samples/, and the README's picture of them. Run as `python -m scripts.make_samples`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

from benchmarks.harness import decode, serving
from restora.tasks.deblur import MotionSpec
from training.deblur.cases import blur_exactly, to_bytes

MARGIN = 20
MOTION = MotionSpec(rotation=0.02, shift=(18, 7))

scene = data.coffee() / np.float32(255)
blurred = blur_exactly(scene, MOTION, MARGIN, gamma=2.2)
noisy = blurred + np.random.default_rng(0).normal(0, 0.004, blurred.shape)
Image.fromarray(to_bytes(noisy)).save("samples/blurred.jpg", quality=95)
Image.fromarray(to_bytes(scene[MARGIN:-MARGIN, MARGIN:-MARGIN])).save("samples/reference.png", optimize=True)

photo, _, disparity = data.stereo_motorcycle()
known = np.isfinite(disparity)
disparity = cv2.inpaint(
    np.where(known, disparity, 0).astype(np.uint8), (~known).astype(np.uint8), 3, cv2.INPAINT_NS
)
through = np.exp(-50 / (cv2.GaussianBlur(disparity.astype(np.float32), (0, 0), 1) + 31))[..., None]
hazy = to_bytes(photo / 255 * through + np.array([0.85, 0.85, 0.82]) * (1 - through))
Image.fromarray(hazy).resize((560, 378), Image.Resampling.LANCZOS).save("samples/hazy.jpg", quality=95)

rows = []
with serving() as service:
    for task, name, fields in (
        ("deblur", "blurred", {"motion": MOTION.model_dump_json()}),
        ("dehaze", "hazy", {}),
    ):
        upload = Path(f"samples/{name}.jpg").read_bytes()
        rows.append(np.hstack([decode(upload), service.run(task, upload, **fields).pixels]))
Image.fromarray(np.vstack(rows)).save("docs/samples.jpg", quality=88)

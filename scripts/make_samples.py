"""Make the files in samples/, and the README's picture of them. Run as `python -m scripts.make_samples`."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

from benchmarks.harness import decode, serving
from recipes.deblur.cases import blur_exactly, to_bytes
from recipes.fuse.cases import moved, sweep
from recipes.stabilize.cases import film, tremor, write_video
from restora.tasks.deblur.spec import MotionSpec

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

wider = np.asarray(Image.fromarray(hazy).resize((600, 418), Image.Resampling.LANCZOS)) / np.float32(255)
murky = blur_exactly(wider, MotionSpec(shift=(11, 5)), MARGIN, gamma=2.2)
murky = murky + np.random.default_rng(0).normal(0, 0.002, murky.shape)
Image.fromarray(to_bytes(murky)).save("samples/murky.jpg", quality=95)

depth = (cv2.resize(disparity, (560, 378)) < np.median(disparity)).astype(np.float32)
near, far = sweep(cv2.resize(photo, (560, 378), interpolation=cv2.INTER_AREA) / np.float32(255), depth, 2, 3)
Image.fromarray(near).save("samples/near.jpg", quality=92)
Image.fromarray(moved(far, 0.985, 0.2, (2, -1))[0]).save("samples/far.jpg", quality=92)

write_video(
    Path("samples/shaky.mp4"), film(photo, tremor(60, 3, 450), (480, 270), 450, 0.6), options={"crf": "30"}
)

sharp = np.asarray(Image.open("samples/reference.png"), np.float32)
turns = (cv2.getRotationMatrix2D((287, 174), angle, 1) for angle in np.linspace(100, 140, 160))
spun = np.mean([cv2.warpAffine(sharp, turn, (560, 360), borderMode=cv2.BORDER_REFLECT) for turn in turns], 0)
Image.fromarray(to_bytes(spun / 255)).save("samples/spun.jpg", quality=90)

digit = np.zeros((320, 320), np.uint8)
for middle, axes, start, end in (((155, 108), (52, 48), -160, 100), ((153, 210), (62, 54), -95, 155)):
    cv2.ellipse(digit, middle, axes, 0, start, end, (255,), 26, cv2.LINE_AA)
turns = (cv2.getRotationMatrix2D((159.5, 159.5), angle, 1) for angle in np.linspace(100, 145, 100))
spun = np.mean([cv2.warpAffine(digit, turn, (320, 320)) for turn in turns], 0)
Image.fromarray(to_bytes(spun / 255)).save("samples/digit.jpg", quality=90)

rows = []
with serving() as service:
    for name in ("murky", "blurred"):
        upload = Path(f"samples/{name}.jpg").read_bytes()
        rows.append(np.hstack([decode(upload), service.run("enhance", upload).pixels]))
Image.fromarray(np.vstack(rows)).save("docs/samples.jpg", quality=88)

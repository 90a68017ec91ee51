"""Make the files in samples/ from scikit-image's `coffee` (Rachel Michetti, CC0).

Run as `python -m scripts.make_samples`.
"""

import numpy as np
from PIL import Image
from skimage import data

from restora.tasks.deblur import MotionSpec
from training.deblur.cases import blur_exactly, to_bytes

MARGIN = 20

scene = data.coffee() / np.float32(255)
blurred = blur_exactly(scene, MotionSpec(rotation=0.02, shift=(18, 7)), MARGIN, gamma=2.2)
noisy = blurred + np.random.default_rng(0).normal(0, 0.004, blurred.shape)
Image.fromarray(to_bytes(noisy)).save("samples/blurred.jpg", quality=95)
Image.fromarray(to_bytes(scene[MARGIN:-MARGIN, MARGIN:-MARGIN])).save("samples/sharp.png", optimize=True)

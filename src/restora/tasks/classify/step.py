"""The classify step: it names a photo by a model, or against a gallery."""

import math
from functools import cache
from typing import Any

import numpy as np
import torch

from restora.compute.models import Model
from restora.compute.parallel import torch_unsplit
from restora.engine.context import Gallery
from restora.engine.frames import Frames
from restora.engine.step import ImageStep
from restora.media.image.picture import Picture
from restora.media.image.thumbnail import GALLERY_SIDE, Square, largest_square, thumbnail
from restora.tasks.classify.indexes import references_of
from restora.tasks.classify.method.inspection import inspect
from restora.tasks.classify.method.matching import rank
from restora.tasks.classify.method.pictures import draw_difference, sharpened
from restora.tasks.classify.method.polar import LONG_SPIN
from restora.tasks.classify.method.recognition import off_centre, recognise
from restora.tasks.classify.method.verdict import verdict_on
from restora.tasks.classify.spec import ClassifyParams

PREDICTIONS = 5
# A given centre that is farther from the middle, as a share of the side, gets its own square.
MAX_OFFSET = 0.14
MAX_ARTIFACT_SIDE = 384

Centre = tuple[float, float] | None


class Classify(ImageStep[ClassifyParams, None]):
    def analyse(self, source: Frames[Picture]) -> None:
        if gallery := self.context.gallery:
            self._by_gallery(gallery, source[0], self.options.center)
        else:
            self.report.output = _by_model(self.model, source[0], self.options.center)

    @classmethod
    def warm_up(cls, model: Model) -> None:
        _by_model(model, Picture(np.zeros((32, 32, 3), np.uint8)), None)

    def _by_gallery(self, gallery: Gallery, picture: Picture, center: Centre) -> None:
        square, given = _square_for(picture, center)
        resized = cache(lambda length: thumbnail(picture, length, square))
        references = references_of(gallery, self.model.device)
        ranking = rank(references, resized(GALLERY_SIDE), given)
        verdict = verdict_on(ranking, references.labels)
        found = inspect(ranking) if verdict.matched else None
        place = found.center if found else complex(ranking.pose.centres[0])
        best = list(verdict.scores.items())[:PREDICTIONS]
        self.report.output = {
            "predictions": [{"label": label, "score": round(score, 4)} for label, score in best],
            "center": list(center) if center else _point(square, place),
            "matched": verdict.matched,
            "ambiguous": verdict.ambiguous,
            "differs": found and found.worst >= 1,
            "difference": found and math.floor(100 * found.worst) / 100,
            "blur_angle": found and round(found.spin, 3),
        }
        if found and self.options.pictures:
            length = min(round(square[2]), MAX_ARTIFACT_SIDE)
            self.report.charts["difference"] = lambda: draw_difference(resized(length), found)
            if found.spin < LONG_SPIN:
                self.report.charts["sharp"] = lambda: sharpened(resized(length), found)


@torch.inference_mode()
@torch_unsplit()
def _by_model(model: Model, picture: Picture, center: Centre) -> dict[str, Any]:
    network, square = model.network, largest_square(picture, center)

    @cache
    def image_of(square: Square) -> torch.Tensor:
        pixels = torch.from_numpy(thumbnail(picture, network.side, square))
        image = pixels.permute(2, 0, 1)[None].to(model.device) / 255
        return image.mean(1, keepdim=True) if network.channels == 1 else image

    found = recognise(network, image_of(square), knows_limits=model.entry.interface.version >= 2)
    if found.matched is False:
        square, given = _square_for(picture, center)
        found = off_centre(network, image_of(square), given) or found
    best = zip(*(x.tolist() for x in found.scores.topk(min(PREDICTIONS, len(found.scores)))), strict=True)
    return {
        "predictions": [{"label": network.labels[index], "score": round(score, 4)} for score, index in best],
        "center": list(center) if center else _point(square, found.place),
        "matched": found.matched,
    }


def _square_for(picture: Picture, center: Centre) -> tuple[Square, complex | None]:
    """The square that holds the subject, and the given centre as a place in it."""
    x, y, side = square = largest_square(picture)
    if center and math.dist(center, (x, y)) > MAX_OFFSET * side:
        x, y, side = square = largest_square(picture, center)
    return square, complex(center[0] - x, center[1] - y) / side if center else None


def _point(square: Square, place: complex) -> list[float]:
    """The picture's x and y of a place, which is in shares of the square's side from its middle."""
    x, y, side = square
    return [round(x + side * place.real, 1), round(y + side * place.imag, 1)]

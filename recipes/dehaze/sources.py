"""The mixture of scenes and hazes that the network is trained on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from recipes.dehaze.haze import Pair, even_haze, real_haze, record, white_haze
from recipes.dehaze.negatives import blurred, without_haze
from recipes.dehaze.overlays import with_overlay
from recipes.dehaze.scenes import SIDE, Scenes, View, collage


@dataclass(frozen=True)
class Sources:
    indoor: Scenes
    outdoor: Scenes
    other: Scenes

    def draw(self, rng: np.random.Generator) -> Pair:
        kinds = (self._room, self._street, self._weather, self._smoke, self._clear)
        kind = kinds[rng.choice(len(kinds), p=[0.25, 0.32, 0.14, 0.1, 0.19])]
        pair = kind(rng)
        if rng.random() < 0.07:  # Otherwise a lack of colour would pass for proof that there is no haze.
            grey = (cv2.transform(x, np.full((3, 3), 1 / 3)) for x in (pair.hazy, pair.clear, pair.airlight))
            pair = Pair(next(grey), next(grey), pair.transmission, next(grey))
        if rng.random() < 0.08:  # Otherwise the softness of a tiny photo would pass for the same.
            pair = _from_tiny_photo(pair, rng)
        hazy = record(pair.hazy, rng)
        pair = replace(pair, hazy=hazy, clear=hazy if kind == self._clear else pair.clear)
        return with_overlay(pair, rng) if rng.random() < 0.06 else pair

    def _room(self, rng: np.random.Generator) -> Pair:
        view = self._view(rng, [0.9, 0, 0.1])
        view = replace(view, image=cv2.pow(view.image, float(rng.uniform(0.9, 1.6))))
        airlight = 1.0 if rng.random() < 0.8 else rng.uniform(0.8, 1)
        return white_haze(view, rng.uniform(0.5, 1.6) * view.depth, airlight)

    def _street(self, rng: np.random.Generator) -> Pair:
        """The scene keeps its own aerial perspective, without which a landscape looks flat and harsh."""
        if rng.random() < 0.6:
            view = self.outdoor.draw(rng, any_photo=True)
        else:
            view = max((self.other.draw(rng, any_photo=True) for _ in range(2)), key=lambda x: x.sky.mean())
        is_wide = view.sky.mean() > 0.1 and rng.random() < 0.35
        return even_haze(self._with_skyline(view, rng) if is_wide else view, rng)

    def _weather(self, rng: np.random.Generator) -> Pair:
        view = self._view(rng, [0.05, 0.65, 0.3], haze_removed=True)
        return real_haze(self._with_skyline(view, rng) if rng.random() < 0.35 else view, rng)

    def _with_skyline(self, view: View, rng: np.random.Generator) -> View:
        """A wide view, which few of the photos are: `view` as the sky, a distant skyline and often a foreground."""
        open_sky = View(view.image, np.ones_like(view.depth), np.ones_like(view.depth))
        far = self.other.draw(rng) if view.sky.any() else view
        view = collage(open_sky, far, rng, reach=rng.uniform(0.7, 1))
        if rng.random() < 0.6:
            view = collage(view, self.outdoor.draw(rng, haze_removed=True), rng, reach=rng.uniform(0.15, 0.6))
        return view

    def _smoke(self, rng: np.random.Generator) -> Pair:
        view = self._view(rng, [0.6, 0.15, 0.25], haze_removed=True)
        return real_haze(
            replace(view, image=cv2.pow(view.image, float(rng.uniform(0.7, 1.1)))), rng, smoke=True
        )

    def _clear(self, rng: np.random.Generator) -> Pair:
        scenes = (self.indoor, self.outdoor, self.other)[rng.choice(3, p=[0.22, 0.15, 0.63])]
        # A close view is often of one plain thing, with nothing dark in it.
        zoom = rng.uniform(1, 2) if scenes is not self.outdoor and rng.random() < 0.3 else 1
        view = scenes.draw(rng, haze_removed=scenes is self.outdoor and rng.random() < 0.6, zoom=zoom)
        image = without_haze(view, rng)
        return Pair(image, image, np.ones((SIDE, SIDE), np.float32), image)

    def _view(self, rng: np.random.Generator, shares: list[float], haze_removed: bool = False) -> View:
        """A view to put haze over, from the indoor, outdoor and other scenes by their `shares`."""
        scenes = (self.indoor, self.outdoor, self.other)[rng.choice(3, p=shares)]
        view = scenes.draw(rng, haze_removed=haze_removed and scenes is self.outdoor)
        image = view.image
        if scenes is self.other:  # Nothing could tell a matte look from the haze that lies over it.
            black = min(image[::2, ::2].min(), np.float32(0.15))
            image = ((image - black) / (1 - black)).clip(min=0)
        # Hazy photos can be blurred too, so blur must not pass for proof that there is no haze.
        return replace(view, image=blurred(image, rng) if rng.random() < 0.15 else image)


def _from_tiny_photo(pair: Pair, rng: np.random.Generator) -> Pair:
    """`pair` as the thumbnail of a photo that has fewer pixels than the thumbnail."""
    size = rng.integers(SIDE // 4, 3 * SIDE // 4, 2).tolist()

    def softened(image: np.ndarray) -> np.ndarray:
        tiny = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return cv2.resize(tiny, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0, 1)

    return Pair(softened(pair.hazy), softened(pair.clear), softened(pair.transmission), pair.airlight)

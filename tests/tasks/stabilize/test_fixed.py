"""What is fixed to the screen stays fixed, and scenery never does."""

import cv2
import numpy as np
import pytest
from skimage import data

from restora.errors import InputError
from restora.media.image.picture import Picture
from tests.tasks.stabilize.in_memory import COUNT, HEIGHT, SCENE, WIDTH, stabilize, sway, unrest, views

SHAKEN = views(sway())
MIDDLE = np.s_[60:100, 180:300]


def strokes(text, at):
    ink = np.zeros((HEIGHT, WIDTH), np.uint8)
    return cv2.putText(ink, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2) > 127


@pytest.mark.parametrize(("turns", "borders"), [(0, "crop"), (1, "fill")])
def test_bars_and_the_subtitle_in_one_stay_as_they_are(turns, borders):
    boxed = np.pad(SHAKEN[:, :, :240], [(0, 0), (20, 40), (100, 60)], constant_values=16)
    boxed[:, -HEIGHT:][:, strokes("Subtitle", (150, 150))[:, :400]] = 235
    done = stabilize(boxed, turns=turns, borders=borders)
    assert done.output["fixed"] == ["bars"]
    picture = done.report.charts["fixed"]()[..., 0] > 0
    assert cv2.boundingRect(picture.view(np.uint8)) == (100, 20, 240, HEIGHT)
    assert (done.lumas == boxed)[:, ~picture].all()
    assert done.lumas[:, picture].min() > 25
    assert unrest(done.lumas, picture) < 0.15 * unrest(boxed, picture)


def test_a_fisheyes_rim_stays_and_leaves_no_dark_arc():
    radii = np.hypot(*np.ogrid[-79.5:80, -119.5:120])
    shaken = np.uint8(16 + (SHAKEN[:, :, :240] - 16) * np.clip((100 - radii) / 3, 0, 1))
    done = stabilize(shaken, borders="fill")
    assert done.output["fixed"] == ["fisheye"]
    assert (done.lumas == shaken)[:, radii > 99].all()
    ring = (radii > 84) & (radii < 92)
    assert done.lumas[:, ring].min() > 25
    assert unrest(done.lumas, ring) < 0.3 * unrest(shaken, ring)


def test_a_running_clock_stays_in_place_and_has_no_twin():
    inks = np.array([strokes(f"CAM 2 10:22:{37 * number % 100:02}", (40, 50)) for number in range(COUNT)])
    done = stabilize(np.where(inks, 235, SHAKEN).astype(np.uint8))
    assert done.output["fixed"] == ["overlays"]
    assert (done.lumas[inks] == 235).mean() > 0.995
    assert (done.lumas[~inks] > SCENE.max() + 10).sum() < 0.005 * inks.sum()
    assert unrest(done.lumas, MIDDLE) < 0.1 * unrest(SHAKEN, MIDDLE)


def test_a_caption_is_kept_only_while_it_is_shown():
    ink, shaken = strokes("Where are we going?", (130, 140)), views(sway(60))
    shaken[3:27, ink] = 235
    done = stabilize(shaken)
    assert (done.lumas[3:27, ink] == 235).mean() > 0.995
    assert (done.lumas[:, ~ink] > SCENE.max() + 10).sum() < 0.005 * 24 * ink.sum()
    assert unrest(done.lumas[28:], ink) < 0.2 * unrest(shaken[28:], ink)


def test_a_translucent_logo_stays_in_place_and_has_no_twin():
    logo = cv2.dilate(strokes("NEWS 24", (340, 50)).view(np.uint8), np.ones((2, 2))) > 0
    shaken = views(sway(36))
    done = stabilize(np.uint8(shaken + 0.4 * logo * (235 - shaken)), grey=True, borders="fill")
    plain = SCENE[70:230, 200:680]
    assert done.output["fixed"] == ["overlays"]
    near = (cv2.dilate(logo.view(np.uint8), np.ones((21, 21))) > 0) & ~logo
    assert (done.lumas[:, logo].mean(1) > done.lumas[:, near].mean(1) + 30).all()
    assert done.lumas[:, near].mean() == pytest.approx(plain[near].mean(), abs=3)
    assert unrest(done.lumas, near) < 0.25 * unrest(shaken, near)
    assert unrest(done.lumas, logo) < 0.2 * unrest(shaken, logo)  # The scene is steady behind the logo too.


def test_a_banner_stays_with_its_scrolling_text():
    shaken = SHAKEN.copy()
    shaken[:, 130:] = 200
    for number, frame in enumerate(shaken):
        frame[strokes("Rain is expected in the north", (200 - 4 * number, 152))] = 30
    done = stabilize(shaken)
    assert (done.lumas == shaken)[:, 130:].all()
    assert unrest(done.lumas, MIDDLE) < 0.1 * unrest(SHAKEN, MIDDLE)


def followed_subject():
    frames = views(sway() + np.outer(np.arange(COUNT), [5, 0]))
    for frame, (x, y) in zip(frames, sway(), strict=True):
        frame[50 - y : 110 - y, 200 - x : 260 - x] = data.checkerboard()[:180:3, :180:3]
    return frames


def under_a_sky(level):
    scene = SCENE.copy()
    scene[:120] = level
    return views(sway(), scene)


def lit_by_a_lamp():
    y, x = np.ogrid[-150:150, -440:584]
    return views(sway(), np.uint8(16 + (SCENE - 16) * np.clip(1 - np.hypot(x / 1.3, y) / 110, 0, 1)))


SCENERY = {
    "a followed subject": followed_subject,
    "a white sky": lambda: under_a_sky(235),
    "a night sky": lambda: under_a_sky(16),
    "a lamp's pool of light": lit_by_a_lamp,
    "a tripod that is knocked once": lambda: views(np.outer(np.arange(COUNT) == 11, [6, 4])),
    "shake along the horizon": lambda: views(
        sway() * [1, 0], np.where(np.arange(300)[:, None] < 150, 220, SCENE)
    ),
}


@pytest.mark.parametrize("kind", SCENERY)
def test_scenery_is_not_taken_for_the_screen(kind):
    assert stabilize(SCENERY[kind](), render=False).output["fixed"] == []


def test_a_mask_keeps_a_large_inset_in_place_and_out_of_the_tracking():
    shaken, mask = SHAKEN.copy(), np.full((HEIGHT, WIDTH, 1), 255, np.uint8)
    shaken[:, 10:150, 171:470], mask[10:150, 171:470] = data.grass()[:140, :299], 0
    done = stabilize(shaken, {"mask": Picture(mask)}, turns=3)
    assert (done.output["fixed"], (done.lumas == shaken)[:, mask[..., 0] == 0].all()) == (["mask"], True)
    assert unrest(done.lumas, np.s_[:, :140]) < 0.2 * unrest(shaken, np.s_[:, :140])


@pytest.mark.parametrize(
    ("shape", "level", "said"), [((HEIGHT, WIDTH), 0, "no white"), ((WIDTH, HEIGHT), 255, "160 by 480")]
)
def test_a_useless_mask_is_refused(shape, level, said):
    with pytest.raises(InputError, match=said):
        stabilize(SHAKEN, {"mask": Picture(np.full((*shape, 1), level, np.uint8))})

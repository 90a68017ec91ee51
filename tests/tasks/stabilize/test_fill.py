"""`borders=fill` keeps the whole view."""

import cv2
import numpy as np
import pytest

from restora.media.video.colour import VideoColour
from tests.tasks.stabilize.in_memory import (
    COUNT,
    HEIGHT,
    LEFT,
    SCENE,
    TOP,
    WIDTH,
    stabilize,
    sway,
    unrest,
    views,
)

RIM = np.pad(np.zeros((HEIGHT - 24, WIDTH - 24), bool), 12, constant_values=True)


def rim_errors(luma, scene=SCENE):
    """Against the part of the scene that the frame's middle shows, at its own exposure and without any zoom."""
    around = np.float32(scene[TOP - 30 : TOP + HEIGHT + 30, LEFT - 30 : LEFT + WIDTH + 30])
    luma = np.float32(luma)
    x, y = cv2.minMaxLoc(
        cv2.matchTemplate(around[20:-20, 20:-20], luma[20:-20, 20:-20], cv2.TM_CCOEFF_NORMED)
    )[3]
    truth = around[y : y + HEIGHT, x : x + WIDTH]
    return cv2.GaussianBlur(luma - truth * luma[~RIM].mean() / truth[~RIM].mean(), (0, 0), 1.5)[RIM]


def test_shake_that_is_too_wide_for_a_crop_goes_and_the_rim_shows_the_scene():
    shaken = views(sway(pixels=14))
    filled, cropped = (stabilize(shaken, borders=borders) for borders in ("fill", "crop"))
    assert filled.output["shots"][0]["crop"] == 0
    assert unrest(filled.lumas) < 0.1 * unrest(shaken) < 0.5 * unrest(cropped.lumas)
    assert max(rim_errors(luma).std() for luma in filled.lumas) < 4


def test_changes_of_exposure_leave_no_seam():
    gains = 1 + 0.25 * np.sin(np.arange(COUNT))[:, None, None]
    filled = stabilize(np.uint8(views(sway(pixels=9)) * gains), borders="fill")
    assert max(rim_errors(luma).std() for luma in filled.lumas) < 4


def test_something_that_crosses_the_edge_in_one_frame_does_not_haunt_the_others():
    shaken = views(sway(pixels=9))
    shaken[12, :, :40] = shaken[12, :40] = 250
    filled = stabilize(shaken, borders="fill").lumas
    assert np.delete(filled, 12, 0).max() < SCENE.max() + 20


def test_no_rim_is_filled_from_across_a_cut():
    dark, bright = SCENE // 2, 130 + SCENE[::-1, ::-1] // 2
    filled = stabilize([*views(sway(12, 9), dark), *views(sway(12, 9, 1), bright)], borders="fill")
    assert [shot["first_frame"] for shot in filled.output["shots"]] == [0, 12]
    scenes = [dark] * 12 + [bright] * 12
    assert max(rim_errors(*pair).std() for pair in zip(filled.lumas, scenes, strict=True)) < 2.5


@pytest.mark.parametrize(
    ("colour", "alpha", "turns"),
    [(VideoColour(10, (2, 1)), False, 1), (VideoColour(10, (1, 1)), True, 2)],
    ids=["4:2:2", "4:4:4 with alpha"],
)
def test_every_plane_is_filled_alike(colour, alpha, turns):
    filled = stabilize(views(sway(12, 9)), colour=colour, alpha=alpha, turns=turns, borders="fill")
    assert max(rim_errors(luma / 4).std() for luma in filled.lumas) < 5
    for luma, *others in filled.planes:
        for plane in others:
            errors = np.abs(plane - np.float32(luma[:, :: luma.shape[1] // plane.shape[1]])) / 4
            assert max(errors.mean(), *errors[[0, -1]].mean(1), *errors[:, [0, -1]].mean(0)) < 4

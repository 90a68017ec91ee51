"""A shot that would not gain is left as it is."""

import cv2
import numpy as np
import pytest
from skimage import data

from restora.tasks.stabilize import planning
from tests.tasks.stabilize.in_memory import COUNT, HEIGHT, SCENE, WIDTH, stabilize, sway, unrest, views

EMBLEM = np.uint8(16 + 0.8 * data.astronaut()[:270:3, 100:370:3, 1])


def emblem_at(places):
    frames = np.full((len(places), HEIGHT, WIDTH), 16, np.uint8)
    for frame, (x, y) in zip(frames, places, strict=True):
        cv2.warpAffine(
            EMBLEM, np.float32([[1, 0, 190 + x], [0, 1, 35 + y]]), (WIDTH, HEIGHT), frame, borderValue=16
        )
    return frames


NEEDLESS = {
    "steady": lambda: views(0 * sway()),
    "graphics": lambda: emblem_at([(90 * np.sin(n / 6), 25 * abs(np.sin(n / 4))) for n in range(COUNT)]),
    "untracked": lambda: np.full((8, HEIGHT, WIDTH), 90, np.uint8),
    "too_short": lambda: views(sway(3)),
}


@pytest.mark.parametrize("code", NEEDLESS)
def test_a_clip_that_needs_nothing_says_why(code):
    done = stabilize(frames := NEEDLESS[code](), borders="fill")
    assert done.output["unchanged"]["code"] == done.output["shots"][0]["unchanged"] == code
    assert (done.lumas == frames).all()


def test_a_steady_pan_is_left():
    assert stabilize(views(np.outer(np.arange(COUNT), [3, 0])), render=False).report.unchanged


def test_the_moon_in_a_black_sky_is_steadied():
    shaken = emblem_at(sway())
    assert unrest(stabilize(shaken).lumas) < 0.2 * unrest(shaken)


def test_only_the_shot_that_shakes_is_changed():
    frames = [*views(0 * sway(12), SCENE[::-1, ::-1]), *views(sway(12))]
    done = stabilize(frames)
    assert (done.output["unchanged"], [shot["unchanged"] for shot in done.output["shots"]]) == (
        None,
        ["steady", None],
    )
    assert (done.lumas[:12] == frames[:12]).all()


@pytest.mark.parametrize("doubted", [False, True], ids=["by its motion", "by a trial on real frames"])
def test_a_plan_that_adds_shake_is_dropped(monkeypatch, doubted):
    plan_shot = planning.plan_shot

    def backwards(network, mesh, *others):
        shot = plan_shot(network, mesh, *others)
        shot.warps[:] = 2 * shot.zoom * mesh.vertices - shot.warps
        return shot

    monkeypatch.setattr(planning, "plan_shot", backwards)
    if doubted:
        monkeypatch.setattr(planning, "judge", lambda *_: "doubtful")
    assert stabilize(views(sway(16)), render=False).output["unchanged"]["code"] == "no_gain"

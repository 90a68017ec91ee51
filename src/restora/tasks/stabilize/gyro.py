"""A stabilize job's gyro log: reading it, testing it against the clip, and reporting what came of that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from restora.engine.clip import Clip
from restora.errors import InputError
from restora.media.gyro.log import DIRECTIONS, GyroLog, apply_overrides, unused_without_log
from restora.media.orientation import QUARTER_TURNS
from restora.tasks.stabilize.method.gyro_motion import MIN_FIT, MIN_TRACKED, GyroMeshMotion, GyroSync
from restora.tasks.stabilize.method.mesh_motion import MeshMotion
from restora.tasks.stabilize.method.screen import Screen

if TYPE_CHECKING:
    from restora.tasks.gyro import GyroParams


class GyroMatcher:
    """Matches a gyro log to a clip. It is created before the clip is scanned, so that a bad log fails at once."""

    def __init__(self, params: GyroParams, inputs: Mapping[str, Any], clip: Clip) -> None:
        self.clip, self.camera = clip, params.known_camera
        self.source = "gyro" if "gyro" in inputs else "video"
        log: GyroLog | None = inputs["gyro"] if "gyro" in inputs else clip.embedded_gyro()
        self.log = log and apply_overrides(log, params, self.source)
        self.frame_times = inputs.get("frame_times")
        sent = params.log_fields() + ["frame_times"] * ("frame_times" in inputs)
        self.notes = list(self.log.notes) if self.log else unused_without_log(sent)
        # The log's motion, its sync, and the frames' times on the clip's clock and the log's, once it is in use.
        self._used: tuple[GyroMeshMotion, GyroSync, np.ndarray, np.ndarray] | None = None

    def apply(
        self, times: np.ndarray, measured: MeshMotion, screen: Screen
    ) -> tuple[MeshMotion, dict[str, Any] | None]:
        """Return the motion with its untracked frames filled in from the log, and the report for `output`."""
        if self.log is None:
            return measured, None
        clip_times, times = times, self._on_log_clock(times)
        gyro = GyroMeshMotion(self.log.times, self.log.rates, screen.mesh)
        directions = self._readout_directions(self.log, screen)
        readout_axis = directions[0]
        report: dict[str, Any] = {"source": self.source, "used": False}
        if measured.trust.sum() >= MIN_TRACKED:
            matches = [(gyro.match(times, measured, direction), direction) for direction in directions]
            sync, readout_axis = max(matches, key=lambda match: match[0].fit)
            report["fit"] = round(max(sync.fit, 0), 3)
            if report["fit"] < MIN_FIT:
                return measured, self._unused(
                    report,
                    f"It explains only {report['fit']:.0%} of the shake in the picture, at its best offset.",
                )
        elif not (declared := self._sync_from_metadata(self.log, readout_axis, screen)):
            return measured, self._unused(
                report,
                "Too few frames could be tracked to match it. "
                "Send its axes and units, and camera with fx and exposure_start.",
            )
        else:
            sync = declared
        self._used = gyro, sync, clip_times, times
        measured, filled = gyro.fill(times, measured, sync)
        axes = ",".join("-"[: int(row.sum() < 0)] + "xyz"[np.abs(row).argmax()] for row in sync.axes)
        found = {
            "offset_s": round(sync.offset_s, 4),
            "axes": axes,
            "readout_s": round(float(sync.readout @ readout_axis), 4),
        }
        return measured, report | {"used": True, **found, "frames_filled": filled}

    def motion_between(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray | None:
        """The mesh's motion by the log, (T, rows, columns, 2), between moments on the clip's clock.

        A frame's time stands for the middle of its exposure. Return None unless `apply` has used a log.
        """
        if self._used is None:
            return None
        gyro, sync, clip_times, log_times = self._used
        shift = np.interp((starts + ends) / 2, clip_times, log_times - clip_times)
        return gyro.between(starts + shift, ends + shift, sync)

    def _on_log_clock(self, times: np.ndarray) -> np.ndarray:
        """When each frame starts. `frame_times` and `exposure_start` refer to the whole source, not to a trim."""
        clip, given = self.clip, self.frame_times
        if given is None:
            return times - times[0] + clip.start_s + (self.camera.exposure_start or 0)
        needed = clip.first_frame + len(times)
        if len(given) < needed or (len(given) > needed and not clip.trimmed):
            raise InputError(
                "frame_times",
                f"it has {len(given):,} times, but the video has {'at least ' * clip.trimmed}{needed:,} frames. "
                "Send one row for each frame of the whole video. From the MARS logger, that is frame_timestamps.txt.",
            )
        return given[clip.first_frame : needed]

    def _readout_directions(self, log: GyroLog, screen: Screen) -> list[np.ndarray]:
        """The unit vectors along which the shutter may roll, the likeliest first. The match finds the sign."""
        if self.camera.readout_direction:
            return [np.array(DIRECTIONS[self.camera.readout_direction])]
        stored = log.readout_vector(QUARTER_TURNS[self.clip.turns])
        if self.clip.turns or screen.mesh.width >= screen.mesh.height:
            return [stored]
        # Sensors are wider than high, so a phone may have turned these frames before it encoded them.
        turned = log.readout_vector(6)
        return [turned, stored] if log.phone_axes else [stored, turned]

    def _unused(self, report: dict[str, Any], reason: str) -> dict[str, Any]:
        if self.source == "gyro":
            self.notes.append(f"gyro was not used. {reason}")
        return report | {"reason": reason}

    def _sync_from_metadata(self, log: GyroLog, readout_axis: np.ndarray, screen: Screen) -> GyroSync | None:
        """For a clip that cannot be tracked, build the sync from the caller's metadata.

        Return None if any is missing.
        """
        camera = self.camera
        # A phone's log does not say which of its cameras filmed, and here no picture can check a guess.
        axes = log.to_camera(QUARTER_TURNS[self.clip.turns]) if log.axes or not log.phone_axes else None
        timed = camera.exposure_start is not None or self.frame_times is not None
        focal = camera.fx or camera.fy
        if axes is None or not (focal and log.in_radians and timed):
            return None
        # From the source's pixels to the working size's, and from those to the mesh's.
        focal *= (
            screen.upright_shape[1]
            / self.clip.source_size[0]
            * screen.mesh.width
            / screen.upright_picture.width
        )
        readout = (log.readout_s or 0) if camera.readout_time is None else camera.readout_time
        return GyroSync(
            axes,
            (readout + (camera.exposure_time or 0)) / 2,
            readout * readout_axis,
            np.array([focal, 1, 1 / focal]),
        )

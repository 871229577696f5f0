"""The signal of the picture: a row for each face in each frame, whoever it belongs to."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import TORCH, Extractor
from affectmake.extractors.faces import Faces, Video
from affectmake.media.recordings import Recording, gaps_within
from affectmake.runners.stopwatch import timing
from affectmake.runners.work import Result, Task, masked_rows
from affectmake.util.errors import Problem

# In pixels of the upright picture.
BOX, PICTURE = ["left", "top", "right", "bottom"], ["picture_width", "picture_height"]
# In degrees, with OpenFace's signs.
POSE = ["head_pitch", "head_yaw", "head_roll"]
NAMED = ["track", *PICTURE, *BOX, "smile", "eye_closure", *POSE, "brow_mm", "mouth_mm"]
LOOK = [f"look_{number}" for number in range(48)]
COLUMNS = [*NAMED, *LOOK]
# The track of a frame's only row, if it shows no face.
NOBODY = -1
# Of OpenFace's 68 landmarks.
BROWS, EYE_CORNERS, UPPER_LIP, LOWER_LIP = slice(17, 27), [36, 39, 42, 45], 62, 66


class People(Extractor):
    name = kind = "people"
    modality = "face"
    reads = ("recording", "span")
    libraries = Faces.libraries
    Settings = Video
    cost = 0.15
    imports = (*TORCH, "affectmake.faces.everyone")

    def load(self, device: str) -> None:
        from affectmake.faces.mesh import MeshNetwork
        from affectmake.faces.mtcnn import Mtcnn

        self._detector, self._network = Mtcnn(self.settings.min_face), MeshNetwork(self.weights)
        self.columns = COLUMNS

    def read(self, recording: Recording, tasks: Sequence[Task]) -> Iterator[Result]:
        """A block of time starts from nothing, so its rows do not depend on the block before."""
        from affectmake.faces.everyone import Everyone, box_of
        from affectmake.media.video import TOLERANCE, read_frames

        everyone, times, rows, meshes = None, list[float](), list[Any](), list[np.ndarray]()
        for index, frame in read_frames(recording.path, [t.span for t in tasks], self.settings.fps):
            task = tasks[index]
            if frame is None:
                recording.confirm()
                yield task, task.features[0], self._rows(task, times, rows, meshes)
                everyone, times, rows, meshes = None, [], [], []
                continue
            time, pixels = frame
            shown_at = time + TOLERANCE
            if pixels is None or gaps_within(recording.picture_gaps, shown_at, shown_at):
                continue
            with timing(self.name):
                everyone = everyone or Everyone(self._detector, self._network, time)
                faces = everyone.add(time, pixels)
                for track, mesh, look in faces:
                    row = np.concatenate([np.full(len(NAMED), np.nan), look], dtype=np.float32)
                    row[:3] = track, pixels.shape[1], pixels.shape[0]
                    if mesh is not None:
                        shapes = self._network.blendshapes(mesh)
                        row[3:9] = *box_of(mesh), shapes["mouthSmile"], shapes["eyeBlink"]
                        meshes.append(mesh.astype(np.float32))
                    rows.append(row)
                if not faces:
                    rows.append(np.pad([NOBODY], (0, len(COLUMNS) - 1)))
                times += [time] * max(len(faces), 1)

    def _rows(
        self, task: Task, times: list[float], rows: list[np.ndarray], meshes: list[np.ndarray]
    ) -> Rows:
        from affectmake.faces.geometry import TEMPLATE, frontal_landmarks, measure

        if not rows:
            return masked_rows(task.clip, self, Problem("video", "no picture at this time"))
        values = np.array(rows, np.float32)
        if meshes:
            has_mesh = (values[:, 0] != NOBODY) & np.isfinite(values[:, 3])
            stacked = np.array(meshes)
            angles = measure(stacked, values[has_mesh, 1:3])["pose"][:, 3:]
            down = frontal_landmarks(stacked)[..., 1]
            # The mesh's own corners of the eyes sink in a blink.
            brows = TEMPLATE[EYE_CORNERS, 1].mean() - down[:, BROWS].mean(axis=1)
            measured = np.c_[np.degrees(angles), brows, down[:, LOWER_LIP] - down[:, UPPER_LIP]]
            values[has_mesh, NAMED.index(POSE[0]) : len(NAMED)] = measured
        _interpolate(values, np.array(times))
        return Rows(values, np.column_stack([times, times]))


def _interpolate(values: np.ndarray, times: np.ndarray) -> None:
    """In place, for the frames in which a face was too still to need a mesh."""
    is_still = np.isnan(values).any(axis=1)
    for track in np.unique(values[is_still, 0]):
        still, known = ((values[:, 0] == track) & mask for mask in (is_still, ~is_still))
        for column in values.T[3 : len(NAMED)]:
            column[still] = np.interp(times[still], times[known], column[known])

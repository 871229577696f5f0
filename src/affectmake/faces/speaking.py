"""Whether a mouth moves as a sound does.

Two things show in both. A mouth that opens lets through more between 800 and 3,400 Hz. Lips that
spread move energy from the bottom of that range to its top.
"""

from itertools import pairwise

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from affectmake.faces.crops import CROP_SIZE, cut_out

FPS = 25
RATE, WINDOW = 16000, 1024
BANDS = (100, 400, 800, 1400, 2200, 3400, 5000, 7500)
# The lower face, as a square of the aligned crop: its corner and side, and its size in pixels.
CORNER, SIDE, PIXELS = 0.1 + 0.3j, 0.8, 48

# The first two canonical correlations between mouth and sound in nine CMU-MOSI speakers: opening,
# and rounding. The mouth's columns are those of `_motion`, and the sound's are the bands.
MOUTH_WEIGHTS = np.array([[0.12, 0.32, 0.06, -0.40, 0.33], [0.43, -0.19, -0.74, -0.03, 0.48]])
SOUND_WEIGHTS = np.array(
    [[-0.36, 0.03, 0.51, 0.27, 0.43, 0.10, -0.31], [0.23, 0.17, 0.55, -0.26, -0.46, -0.24, -0.26]]
)
STRENGTHS = np.array([1, 0.6])
# Few recordings are exactly in step. These are the frames by which the sound may be late.
LAGS = np.arange(-4, 7)
_LAG_LOG_PRIOR = -0.5 * ((LAGS - 0.7) / 2.5) ** 2
# Log odds for each frame and unit of correlation.
EVIDENCE = 0.15
# A lower lip that moves by less than this many pixels a frame is partly taken to be at rest.
MOVING, RESTING_COST = 0.15, 0.3


def steady_rows(times: np.ndarray, rows: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A track's rows at other times, without the jitter of detection or the lips' own motion."""
    dense = np.column_stack([np.interp(at, times, column) for column in rows.T])
    points = dense[:, 5:].reshape(len(at), -1, 2)
    middle = points.mean(axis=1, keepdims=True)
    shape = gaussian_filter1d(points - middle, 15, axis=0, mode="nearest")
    points = shape + gaussian_filter1d(middle, 5, axis=0, mode="nearest")
    return np.column_stack([dense[:, :5], points.reshape(len(at), -1)])


def lower_face(picture: Image.Image, row: np.ndarray) -> np.ndarray:
    face = cut_out(picture, row, in_grey=True)
    unit = face.turn * CROP_SIZE
    fine = face.view(unit * SIDE / (2 * PIXELS), face.shift + unit * CORNER, 2 * PIXELS)
    return fine.reshape(PIXELS, 2, PIXELS, 2).mean(axis=(1, 3))


def sound_changes(samples: np.ndarray) -> np.ndarray:
    """How each band's level changes from a frame to the next."""
    padded = np.pad(samples, WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:: RATE // FPS]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW))) ** 2
    edges = np.searchsorted(np.fft.rfftfreq(WINDOW, 1 / RATE), BANDS)
    bands = np.column_stack([power[:, low:high].sum(axis=1) for low, high in pairwise(edges)])
    return np.diff(np.log(bands + 0.01 * bands.mean(axis=0) + 1e-12), axis=0)


def evidence(faces: np.ndarray, sound: np.ndarray) -> float:
    """Roughly the log odds that these lower faces speak. The sound begins at the first of them."""
    steps = min(len(faces) - 1, len(sound))
    if steps <= LAGS.max():
        return 0.0
    motion = gaussian_filter1d(_motion(faces[: steps + 1]), 0.8, axis=0)
    mouth = _standard(_standard(motion) @ MOUTH_WEIGHTS.T)
    voice = _standard(_standard(gaussian_filter1d(sound[:steps], 0.8, axis=0)) @ SOUND_WEIGHTS.T)
    shifted = np.pad(voice * STRENGTHS, ((-LAGS[0], LAGS[-1]), (0, 0)))
    agreement = np.array([np.vdot(mouth, shifted[lag : lag + steps]) for lag in range(len(LAGS))])
    moving = min(motion[:, 1].std() / MOVING, 1)
    odds = EVIDENCE * (moving * agreement - (1 - moving) * RESTING_COST * steps) + _LAG_LOG_PRIOR
    return float(np.logaddexp.reduce(odds) - np.logaddexp.reduce(_LAG_LOG_PRIOR))


def _motion(faces: np.ndarray) -> np.ndarray:
    """Per step: the upper and the lower lip downwards, the corners apart, brightness, contrast."""
    faces = faces / (_part(faces, 0.25, 0.75, 0.45, 0.95).mean(axis=1)[:, None, None] + 1)
    smooth = gaussian_filter(faces, (0, 1, 1))
    down, across = np.gradient((smooth[1:] + smooth[:-1]) / 2, axis=(1, 2))
    change = np.diff(smooth, axis=0)

    def flow(*box: float) -> np.ndarray:
        """Lucas and Kanade's shift of a part of the face: across, and down."""
        slopes = np.stack([_part(across, *box), _part(down, *box)], axis=1)
        normal = slopes @ slopes.transpose(0, 2, 1) + 1e-4 * np.eye(2)
        return -np.linalg.solve(normal, slopes @ _part(change, *box)[..., None])[..., 0].T

    nose, mouth = flow(0.3, 0.7, 0.33, 0.63), _part(faces, 0.38, 0.62, 0.66, 0.88)
    return np.column_stack(
        [
            flow(0.38, 0.62, 0.63, 0.73)[1] - nose[1],
            flow(0.38, 0.62, 0.76, 0.9)[1] - nose[1],
            flow(0.55, 0.7, 0.66, 0.84)[0] - flow(0.3, 0.45, 0.66, 0.84)[0],
            np.diff(mouth.mean(axis=1)),
            np.diff(mouth.std(axis=1)),
        ]
    )


def _part(faces: np.ndarray, *box: float) -> np.ndarray:
    """The pixels from left to right and from top to bottom, given as shares of the crop."""
    corner = np.repeat([CORNER.real, CORNER.imag], 2)
    left, right, top, bottom = np.round((box - corner) * PIXELS / SIDE).astype(int)
    return faces[:, top:bottom, left:right].reshape(len(faces), -1)


def _standard(columns: np.ndarray) -> np.ndarray:
    return (columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-9)

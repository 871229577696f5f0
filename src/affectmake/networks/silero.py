"""Silero's speech detector, for sound at 16 kHz."""

import warnings
from importlib.metadata import distribution

import numpy as np
import torch

RATE, STEP = 16000, 512
# The detector misses very faint speech, so sound is first brought to this level.
LOUD = 0.3


class Silero:
    step_seconds = STEP / RATE

    def __init__(self) -> None:
        # By its file, since importing the package sets torch to one thread for good.
        file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self._model = torch.jit.load(str(file), map_location="cpu").eval()

    @torch.inference_mode()
    def probabilities(self, samples: np.ndarray) -> np.ndarray:
        """That there is speech, in each step. Every sound is heard from a fresh state."""
        return self._model.audio_forward(torch.from_numpy(levelled(samples))[None], RATE)[0].numpy()


def levelled(samples: np.ndarray) -> np.ndarray:
    """Faint sound made louder. A click or two does not count towards its level."""
    level = float(np.quantile(np.abs(samples), 0.999))
    return (samples * (LOUD / level if 0 < level < LOUD else 1)).clip(-1, 1).astype(np.float32)

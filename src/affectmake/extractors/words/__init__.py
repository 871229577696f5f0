"""When each word of the transcript is spoken, by CTC forced alignment, and how sure that is."""

from collections.abc import Sequence

import numpy as np

from affectmake.data import Rows
from affectmake.extractors.base import TRANSFORMERS, AudioExtractor, Sound
from affectmake.extractors.words.alignment import align, spell
from affectmake.util.errors import Problem
from affectmake.util.hardware import DYNAMIC_INT8
from affectmake.weights import ModelName, Pretrained

# It separates CMU-MOSI's own transcripts from swapped ones.
LEAST_MATCH = 0.42


class Words(AudioExtractor):
    name = "words"
    density = 30
    version = 2
    is_auxiliary = True
    reads = (*AudioExtractor.reads, "transcript")
    cost = 0.08
    imports = TRANSFORMERS
    fast_formats = ("bfloat16", DYNAMIC_INT8, "float16")
    is_network = True
    has_tokens = True

    class Settings(Pretrained):
        model: ModelName = "facebook/wav2vec2-base-960h"

    def load(self, device: str) -> None:
        from affectmake.extractors.words.network import CtcNetwork

        self._network = CtcNetwork(self.weights, device, self.numbers)
        self.sample_rate = self._network.sample_rate
        self.columns = ["confidence"]

    def extract(self, sounds: Sequence[Sound]) -> list[Rows]:
        outputs = self._network.log_probs([sound.samples for sound in sounds])
        return [self._align(s.text.split(), out) for s, out in zip(sounds, outputs, strict=True)]

    def _align(self, words: list[str], log_probs: np.ndarray) -> Rows:
        network, size = self._network, len(words)
        spellings = [spell(word, network.vocabulary) for word in words]
        rows = Rows(np.zeros((size, 1)), np.full((size, 2), np.nan), None, words, range(size))
        if aligned := align(log_probs, spellings, network.blank, network.vocabulary.get("|")):
            rows.times = aligned.spans * network.frame_seconds
            rows.values = aligned.confidences[:, None]
            if aligned.match < LEAST_MATCH:
                text = "the text does not match the sound, or that is unclear"
                rows.problems.append(Problem("mismatch", f"{text} ({aligned.match:.2f})"))
        else:
            rows.valid = np.zeros(size, bool)
            rows.problems.append(Problem("mismatch", "the transcript is too long for the sound"))
        return rows

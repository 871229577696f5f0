"""Whisper's words for sounds of up to 30 s, each timed by what the decoder attends to.

Decoding is greedy. Several sounds take each step together, which reads the weights once for all.
"""

import json
import math
import unicodedata
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperTokenizer
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from affectmake.corpus.cutting import Timed
from affectmake.nn.device import choose_device
from affectmake.segmentation.whisper_network import MOST_AT_ONCE, DecoderState, WhisperNetwork
from affectmake.util.errors import UserError, choose
from affectmake.weights import Weights, loading

# Short or accented English is easily taken for another language. This is its head start, in logits.
ENGLISH_BIAS = 2.0
# The limits of Whisper's makers: for "no speech", for its confidence, and for text that repeats.
NO_SPEECH, LEAST_LOG_PROB, MOST_COMPRESSION = 0.6, -1.0, 2.4
TOKENS_PER_SECOND = 25
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
# The encoder gets a sound with this much silence after it, and at least so many seconds in all.
# Now and then that makes a model say the end twice. It then gets the 30 s that it was trained on.
SILENCE_SECONDS, LEAST_SECONDS, FULL_SECONDS = 2, 15, 30
ENDING_LETTERS = 12
# Of the decoder's keys and values, for the sounds that it works on together.
MOST_BYTES = 1.2e9


@dataclass(frozen=True)
class Transcription:
    words: list[Timed]
    language: str


@dataclass
class _Decoding:
    index: int
    seconds: float
    is_trimmed: bool
    state: DecoderState
    most_tokens: int
    # Those that the decoder has yet to be given. It is over once there are none.
    coming: deque[int]
    language: str = ""
    no_speech: float = 0
    tokens: list[int] = field(default_factory=list)
    log_prob: float = 0
    # Whether its text repeats, or does not end.
    has_failed: bool = False


class Whisper:
    def __init__(self, weights: Weights, language: str, device: str, numbers: str) -> None:
        chosen = choose_device(device)
        with loading(weights, "a Whisper model"):
            config = json.loads((weights.folder / "config.json").read_bytes())
            self._prepare = WhisperFeatureExtractor.from_pretrained(weights.folder)
            self._tokenizer = WhisperTokenizer.from_pretrained(weights.folder)
            rules = json.loads((weights.folder / "generation_config.json").read_bytes())
            self._start, self._end = rules["decoder_start_token_id"], rules["eos_token_id"]
            self._untimed = rules["no_timestamps_token_id"]
            self._languages = {k.strip("<|>"): v for k, v in rules.get("lang_to_id", {}).items()}
            self._task: int = rules["task_to_id"]["transcribe"] if self._languages else 0
            self._banned = [t for t in rules.get("suppress_tokens") or [] if t < self._end]
            self._positions: int = config["max_target_positions"]
            depth, width = config["decoder_layers"], config["decoder_attention_heads"]
            upper = [(layer, head) for layer in range(depth // 2, depth) for head in range(width)]
            aligning = rules.get("alignment_heads") or upper
            self._network = WhisperNetwork(weights, config, aligning, chosen, numbers)
        self._language = self._code(language)

    @torch.inference_mode()
    def read(self, sounds: Sequence[np.ndarray]) -> list[Transcription]:
        longest_first = sorted(range(len(sounds)), key=lambda index: -len(sounds[index]))
        waiting = deque((index, True) for index in longest_first)
        active: list[_Decoding] = []
        results: dict[int, Transcription] = {}
        while waiting or active:
            while waiting and _has_room(active):
                index, may_trim = waiting.popleft()
                active.append(self._begin(index, sounds[index], may_trim))
            tokens = [decoding.coming.popleft() for decoding in active]
            logits = self._network.step(tokens, [decoding.state for decoding in active]).cpu()
            for decoding, row in zip(active, logits, strict=True):
                self._advance(decoding, row)
                if decoding.coming:
                    continue
                is_suspect = decoding.has_failed or _ends_twice(self._text(decoding.tokens))
                if is_suspect and decoding.is_trimmed:
                    waiting.appendleft((decoding.index, False))
                else:
                    words = [] if decoding.has_failed else self._timed(decoding)
                    results[decoding.index] = Transcription(words, decoding.language)
            active = [decoding for decoding in active if decoding.coming]
        return [results[index] for index in range(len(sounds))]

    def _code(self, language: str) -> str | None:
        if not self._languages:
            if language not in ("auto", "en", "english"):
                raise UserError(f"transcript.language is {language}, and its model is English only")
            return "en"
        codes = {code: code for code in self._languages} | {"auto": None}
        return choose(codes, TO_LANGUAGE_CODE.get(language, language), "transcript.language")

    def _begin(self, index: int, samples: np.ndarray, may_trim: bool) -> _Decoding:
        seconds = len(samples) / self._prepare.sampling_rate
        inputs = self._prepare(samples, sampling_rate=16000, return_tensors="pt").input_features[0]
        padded = max(math.ceil(seconds) + SILENCE_SECONDS, LEAST_SECONDS)
        if is_trimmed := may_trim and padded < FULL_SECONDS:
            inputs = inputs[:, : inputs.shape[1] * padded // FULL_SECONDS]
        most = min(10 + round(TOKENS_PER_SECOND * seconds), self._positions)
        state = self._network.encode(inputs, most)
        return _Decoding(index, seconds, is_trimmed, state, most - 5, deque([self._start]))

    def _advance(self, decoding: _Decoding, logits: torch.Tensor) -> None:
        if not decoding.language:
            decoding.no_speech = float(logits.softmax(-1)[self._untimed - 1])
            decoding.language = self._language or self._detect(logits)
            prompt = [self._languages[decoding.language], self._task] if self._languages else []
            decoding.coming += [*prompt, self._untimed]
        if decoding.coming:
            return
        logits, tokens = logits[: self._end + 1], decoding.tokens  # text, then its end
        logits[self._banned] = -torch.inf
        log_prob, token = logits.log_softmax(-1).max(-1)
        decoding.log_prob += float(log_prob)
        is_over = token == self._end
        if (is_over or len(tokens) % 16 == 0) and _repeats(self._text(tokens)):
            decoding.has_failed = True
        elif not is_over:
            tokens.append(int(token))
            decoding.has_failed = len(tokens) >= decoding.most_tokens
            if not decoding.has_failed:
                decoding.coming.append(int(token))

    def _detect(self, logits: torch.Tensor) -> str:
        values = logits[[*self._languages.values()]].tolist()
        scores = dict(zip(self._languages, values, strict=True))
        return max(scores, key=lambda code: scores[code] + (ENGLISH_BIAS if code == "en" else 0))

    def _timed(self, decoding: _Decoding) -> list[Timed]:
        steps, state = len(decoding.tokens) + 1, decoding.state
        is_unsure = decoding.log_prob / steps < LEAST_LOG_PROB
        if not decoding.tokens or (decoding.no_speech > NO_SPEECH and is_unsure):
            return []
        frame_seconds = self._network.frame_seconds
        frames = max(int(decoding.seconds / frame_seconds), 1)
        scores = torch.cat(state.scores).unflatten(0, (state.position, -1))[..., :frames]
        weights = scores.float().softmax(-1)
        # How much more each step attends to a frame than the others do.
        attention = ((weights - weights.mean(0)) / (weights.std(0) + 1e-9))[-steps:].mean(1)
        return list(self._words(decoding.tokens, _edges(attention.cpu().numpy()) * frame_seconds))

    def _text(self, tokens: list[int]) -> str:
        return self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def _words(self, tokens: list[int], edges: np.ndarray) -> Iterator[Timed]:
        """A word takes the punctuation after it, but not its time: that is the pause's."""
        word, first = None, 0
        for stop in range(1, len(tokens) + 1):
            text = self._text(tokens[first:stop])
            if text.endswith("\N{REPLACEMENT CHARACTER}"):
                continue  # a character goes on in the next token
            piece, first = Timed(float(edges[first]), float(edges[stop]), text), stop
            if word is None or text.startswith(" ") or _is_unspaced(text):
                if word:
                    yield word
                word = piece
            else:
                end = piece.end if any(map(str.isalnum, text)) else word.end
                word = Timed(word.start, end, word.text + text)
        if word:
            yield word


def _has_room(active: list[_Decoding]) -> bool:
    return len(active) < MOST_AT_ONCE and sum(each.state.nbytes for each in active) < MOST_BYTES


def _is_unspaced(text: str) -> bool:
    """In such scripts, any piece may end an utterance."""
    return text[:1].isalpha() and unicodedata.name(text[0], "").startswith(_UNSPACED)


def _repeats(text: str) -> bool:
    data = text.encode()
    # Scripts of several bytes to a letter compress well by themselves.
    return (len(data) + len(text)) / 2 > MOST_COMPRESSION * len(zlib.compress(data))


def _ends_twice(text: str) -> bool:
    """Whether its last letters have come before: anywhere, or just before if they are few."""
    letters = "".join(filter(str.isalnum, text.lower()))
    if letters[-ENDING_LETTERS:] in letters[:-ENDING_LETTERS] and len(letters) > ENDING_LETTERS:
        return True
    sizes = range(2, min(ENDING_LETTERS, len(letters) // 2 + 1))
    return any(letters.endswith(2 * letters[-size:]) for size in sizes)


def _edges(scores: np.ndarray) -> np.ndarray:
    """The frame at which each row begins, on the path through all rows that scores most."""
    totals = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    best = np.full(totals.shape[1], -np.inf)
    best[0] = 0
    entries = []
    for total in totals:
        entries.append(best - total)
        best = np.maximum.accumulate(entries[-1]) + total
    edges = [scores.shape[1]]
    for entry in reversed(entries):
        edges.append(int(entry[: edges[-1] + 1].argmax()))
    return np.array(edges[:0:-1])

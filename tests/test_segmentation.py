"""From uncut recordings to utterances, with the real Silero and the smallest real Whisper."""

from itertools import pairwise

import numpy as np
import openpyxl
import pytest
from support import (
    RATE,
    TOYS,
    cli,
    face,
    noise,
    read_problems,
    read_rows,
    read_run,
    run_here,
    speech,
    write_media,
    write_rows,
)

from affectmake.corpus.cutting import Segment, Timed, cut
from affectmake.engine.graph import transcription
from affectmake.planning.planner import make_plan
from affectmake.segmentation import cache
from affectmake.segmentation.whisper import Transcription, Whisper, _edges
from affectmake.settings import load_setup
from affectmake.util.errors import UserError
from affectmake.util.memo import FileMemo

TINY = {"model": "openai/whisper-tiny"}
needs_whisper = pytest.mark.weights(TINY["model"])
SENTENCES = [
    "I loved every minute of it.",
    "The plot was terribly dull.",
    "The music is lovely.",
    "I hated the ending.",
]
SPANS = [(0.4, 2.28), (2.84, 4.81), (5.22, 7.05), (7.36, 8.96)]


def music(seconds):
    """Chords with overtones, over a beat."""
    time, rng = np.arange(RATE // 2) / RATE, np.random.default_rng(0)
    roots = 110 * 2 ** (rng.integers(12, size=2 * seconds) / 12)
    partials = np.outer([1, 1.25, 1.5], [1, 2, 3, 4]).reshape(-1, 1)
    chords = [np.sin(2 * np.pi * root * partials * time).mean(axis=0) for root in roots]
    return np.concatenate([c * np.exp(-3 * time) + noise(0.5) * np.exp(-40 * time) for c in chords])


@pytest.fixture
def run(tmp_path):
    def run(corpus=tmp_path / "corpus", **settings):
        settings = {"plugins": [TOYS], "features": "level,pace", "transcript": TINY, **settings}
        return run_here(corpus, tmp_path / "out", **settings)

    return run


def texts(plan):
    return [u.text for u in plan.corpus.utterances]


@needs_whisper
@pytest.mark.slow
def test_a_bare_folder_a_spreadsheet_and_one_correction(tmp_path):
    corpus, out = tmp_path / "corpus", tmp_path / "out"
    write_media(corpus / "day 1/talk.wav", sound=speech(0, 9.4))
    settings = [
        "--set",
        f"plugins=[{TOYS}]",
        "--set",
        f"transcript={TINY}",
        "--features",
        "level,pace",
    ]
    assert "cut and transcribe 1 recording (9 s)" in cli("run", corpus, "-o", out, *settings, "-n")
    assert not out.exists()
    assert "cut 1 recording" in cli("run", corpus, "-o", out, *settings)
    rows = read_rows(out / "utterances.csv")
    assert [row["text"] for row in rows] == SENTENCES
    np.testing.assert_allclose(
        [(float(r["start"]), float(r["end"])) for r in rows], SPANS, atol=0.3
    )
    assert "4 utterances" in cli("check", corpus, "-o", out, *settings)
    assert read_rows(out / "utterances.csv") == rows
    assert "Nothing to do" in cli("run", corpus, "-o", out, *settings)

    rows[1]["text"] = "The plot was terribly full."
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for row, split in zip(rows, ["train", "train", "valid", "test"], strict=True):
        typed = {"start": float(row["start"]), "end": float(row["end"]), "label": 1, "split": split}
        book.active.append(list((row | typed).values()))
    book.save(tmp_path / "mine.xlsx")
    cli("run", tmp_path / "mine.xlsx", "-o", out, *settings, "--set", "train.models=mean")
    record = read_run(out)
    assert (record["segmented"], record["computed"], record["trained"]) == (
        {},
        {"pace": 1},
        ["majority", "probe", "probe-level", "probe-pace", "mean"],
    )


@needs_whisper
def test_silence_and_music_yield_no_words(run, tmp_path):
    write_media(tmp_path / "corpus/music.wav", sound=music(30))
    write_media(tmp_path / "corpus/mute.mkv", [face()] * 12)
    write_media(tmp_path / "corpus/room.wav", sound=noise(5) / 100)
    write_media(tmp_path / "corpus/talk.wav", sound=np.r_[music(20), speech(), np.zeros(40 * RATE)])
    plan = run()
    assert plan.ids[:4] == ["music_0-15000", "music_15000-30000", "mute", "room"]
    assert texts(plan) == ["", "", "", "", SENTENCES[0]]
    assert plan.corpus.utterances[-1].start == pytest.approx(20, abs=0.3)
    assert "the recording has no speech, and stays whole" in read_problems(tmp_path / "out")["room"]


@needs_whisper
def test_speech_across_blocks_and_faint_speech(run, tmp_path):
    lead = np.zeros((cache.BLOCK_SECONDS - 1) * RATE)
    write_media(tmp_path / "corpus/a.wav", sound=np.r_[lead, speech(0, 9.4), lead] / 300)
    assert texts(run()) == SENTENCES


@needs_whisper
def test_a_long_recording_is_shared_among_jobs(run, tmp_path):
    write_media(tmp_path / "corpus/a.wav", sound=np.tile(np.r_[speech(), np.zeros(70 * RATE)], 5))
    assert [text[-19:] for text in texts(run(workers=2))] == ["every minute of it."] * 5
    assert len(list(tmp_path.glob("out/store/features/transcript-*/*.h5"))) == 2


def test_jobs_that_share_a_recording_find_its_speech_once(tmp_path, tiny):
    write_media(tmp_path / "corpus/a.wav", sound=np.tile(np.r_[speech(), np.zeros(70 * RATE)], 5))
    fixed = {"corpus": tmp_path / "corpus", "out": tmp_path / "out", "features": "waveform"}
    setup = load_setup([fixed, {"workers": 2, "transcript": tiny["transcript"]}])
    jobs = transcription(make_plan(setup, FileMemo(tmp_path / "memo"), True), cores=2)
    finding = [job for job in jobs if job.rule == "find_speech"]
    assert [job.after for job in jobs if job.rule == "transcribe"] == [finding] * 2
    blocks = [block for job in finding for block in job.shards[0].clips]
    assert [(clip.start, names) for clip, names in blocks] == [
        (start, ("voice", "voiceprints")) for start in (0, 120, 240)
    ]


@needs_whisper
def test_cutting_settings_and_new_recordings_hear_nothing_twice(run, tmp_path, monkeypatch):
    heard, original = [], Whisper.read
    monkeypatch.setattr(Whisper, "read", lambda *args: heard.extend(args[1]) or original(*args))
    write_media(tmp_path / "corpus/a.wav", sound=speech(0, 9.4))
    run()
    joined = run(segment={"pause": 2, "min_seconds": 3})
    assert texts(joined) == [" ".join(SENTENCES[:2]), " ".join(SENTENCES[2:])] and len(heard) == 1
    write_media(tmp_path / "corpus/b.wav", sound=speech())
    assert run().missing == {"level": [4], "pace": [4]} and len(heard) == 2


@needs_whisper
def test_spans_without_text_are_transcribed_when_a_feature_reads_it(run, tmp_path):
    write_media(tmp_path / "a.wav", sound=[speech(0, 9.4), noise(9.4)[: len(speech(0, 9.4))]])
    rows = [{"media": "a.wav", "start": a, "end": b, "channel": "left"} for a, b in SPANS[:2]]
    corpus = write_rows(tmp_path / "t.csv", [rows[0] | {"text": "as typed"}, rows[1]])
    assert texts(run(corpus, features="level")) == ["as typed", ""]
    assert texts(run(corpus)) == ["as typed", SENTENCES[1]]
    assert read_problems(tmp_path / "out") == {"a_2840-4810": ["had no text, and was transcribed"]}


def test_without_whisper_it_cuts_at_pauses(run, tmp_path):
    pause = np.zeros(RATE)
    write_media(tmp_path / "corpus/a.wav", sound=np.r_[speech(), pause, speech(), pause])
    assert texts(run(segment={"transcribe": False})) == ["", ""]
    absent = {"model": "not a hub name"}
    with pytest.raises(UserError, match="weights are missing: transcript"):
        run(transcript=absent)
    plan = run(transcript=absent, skip_unavailable=True)
    assert texts(plan) == ["", ""] and plan.skipped.keys() == {"transcript", "pace"}


@needs_whisper
def test_the_language_setting_reaches_whisper(run, tmp_path, monkeypatch):
    languages, original = [], Whisper.read
    monkeypatch.setattr(Whisper, "read", lambda *args: languages.extend(r := original(*args)) or r)
    write_media(tmp_path / "corpus/a.wav", sound=speech())
    for language in ("auto", "German", False):
        run(transcript=TINY | {"language": language})
    assert [reading.language for reading in languages] == ["en", "de", "no"]
    with pytest.raises(UserError, match=r"transcript.language: unknown name 'elvish'"):
        run(transcript=TINY | {"language": "elvish"})


@needs_whisper
def test_speech_that_whisper_skips_is_tried_in_halves_and_then_reported(run, tmp_path, monkeypatch):
    write_media(tmp_path / "corpus/a.wav", sound=speech(0, 9.4))
    original, deaf = Whisper.read, Transcription([], "en")
    readings = iter([deaf, None, deaf])
    monkeypatch.setattr(
        Whisper, "read", lambda *args: [next(readings) or r for r in original(*args)]
    )
    assert texts(run()) == SENTENCES[:2]
    (problems,) = read_problems(tmp_path / "out").values()
    assert "no words were made out in the voice at 5." in problems[0]


@pytest.mark.parametrize("seed", range(20))
def test_cutting_keeps_all_words_in_order_and_within_the_limits(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(np.c_[rng.choice([0, 0, 0, 0.1, 0.6, 3], 200), rng.uniform(0.1, 0.6, 200)])
    speech_spans = [tuple(pair) for pair in times.reshape(-1, 2)]
    words = [
        Timed(*span, f" w{n}{rng.choice(['', '', '', '', ',', '.'])}")
        for n, span in enumerate(speech_spans)
    ]
    rules = Segment(pause=rng.uniform(0.2, 4), max_seconds=rng.uniform(5, 20))
    found = cut(speech_spans, words, rules)
    assert " ".join(u.text for u in found) == "".join(word.text for word in words).strip()
    assert all(a.end <= b.start for a, b in pairwise(found))
    assert all(0 < u.end - u.start <= rules.max_seconds + 0.01 for u in found)
    windows = list(cache._windows(speech_spans, 0, np.inf))
    assert all(
        any(a <= start + 1e-3 and end <= b + 1e-3 for a, b in windows)
        for start, end in speech_spans
    )


def test_sentence_ends_cut_without_a_pause_and_abbreviations_do_not():
    said = ["Ask", "Dr.", "No", "now.", "Why", "not?", "好", "的。"]
    words = [Timed(n, n + 1, " " * word.isascii() + word) for n, word in enumerate(said)]
    assert [u.text for u in cut([(0, 8)], words, Segment())] == [
        "Ask Dr. No now.",
        "Why not?",
        "好的。",
    ]


def test_the_path_through_attention_finds_planted_tokens():
    scores = np.repeat(np.eye(4), [3, 5, 1, 4], axis=1) - 0.5
    assert _edges(scores).tolist() == [0, 3, 8, 9]

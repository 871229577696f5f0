"""Who speaks in an uncut recording, and keeping one role."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import TOYS, dialogue, face, read_problems, read_rows, run_here, speech, write_media

from affectmake.corpus.clip import Clip
from affectmake.corpus.cutting import Segment, Timed, cut_turns
from affectmake.corpus.utterance import NOWHERE, Corpus, Utterance
from affectmake.data import Rows
from affectmake.faces.crops import cut_out
from affectmake.runners.speaker import SpeakerChooser
from affectmake.segmentation import regions, turns
from affectmake.segmentation.roles import keep_role
from affectmake.util.errors import UserError

SETTINGS = {"features": "level", "plugins": [TOYS], "segment": {"transcribe": False}}


def heard(folder, changes, column, **settings):
    """The values of a column in the turns of each of the two."""
    run_here(folder, folder.with_name("out"), **SETTINGS, **settings)
    found = [set(), set()]
    for row in read_rows(folder.with_name("out") / "utterances.csv"):
        turn = np.searchsorted(changes, (float(row["start"]) + float(row["end"])) / 2)
        found[turn % 2].add(row[column])
    return found


def test_by_voice_and_with_the_number_given(tmp_path):
    voices, changes = dialogue(0, 1)
    folder = write_media(tmp_path / "in/a.wav", sound=[voices.sum(axis=0)] * 2).parent
    assert heard(folder, changes, "speaker") == [{"a:1"}, {"a:2"}]
    assert heard(folder, changes, "channel") == [{""}, {""}]
    assert heard(folder, changes, "speaker", speakers={"count": 1}) == [{"a:1"}, {"a:1"}]
    assert heard(folder, changes, "speaker", speakers={"find": False}) == [{""}, {""}]


def test_by_channel_even_with_one_voice_and_unlike_gains(tmp_path):
    voices, changes = dialogue(0, 0)
    sound = (voices + 0.2 * voices[::-1]) * [[1], [0.1]]
    folder = write_media(tmp_path / "in/a.wav", sound=sound).parent
    assert heard(folder, changes, "channel") == [{"0"}, {"1"}]
    assert heard(folder, changes, "speaker", speakers={"keep": "channel-1"}) == [set(), {"a:2"}]


@pytest.mark.parametrize(
    ("faces", "regions"), [(2, ["0.5 0.0 1.0 1.0", "0.0 0.0 0.5 1.0"]), (1, ["none", ""])]
)
def test_each_speaker_is_tied_to_a_face_or_to_none(tmp_path, monkeypatch, faces, regions):
    voices, changes = dialogue(0, 1)

    def evidence(self, task, tracks, times):
        """The first speaker's mouth is on the right."""
        is_first = np.searchsorted(changes, times.mean()) % 2 == 0
        lefts = [next(iter(track.values()))[0] for track in tracks]
        return [9 if (left > 240) == is_first else -9 for left in lefts]

    monkeypatch.setattr(SpeakerChooser, "evidence", evidence)
    picture = np.hstack([face(), face()[:, ::-1]][:faces])
    path = write_media(tmp_path / "in/a.mkv", [picture] * 18, voices.sum(axis=0), times=range(18))
    assert heard(path.parent, changes, "region") == [{region} for region in regions]


def test_no_utterance_reaches_into_the_next_turn():
    words = [Timed(n, n + 1, f" w{n}") for n in range(4)]
    found = cut_turns([(0.5, 4)], words, [(0.5, 2), (2, 4)], Segment())
    assert list(found) == [[Timed(0.35, 2, "w0 w1")], [Timed(2, 4.15, "w2 w3")]]


def texts_of(speech, words, spans, reach):
    found = cut_turns(speech, [Timed(*word) for word in words], spans, Segment(), reach)
    return [" ".join(utterance.text for utterance in turn) for turn in found]


def test_the_first_word_after_a_pause_stays_with_its_speaker():
    speech, words = [(0, 1), (2, 3)], [(0, 0.9, " so"), (0.5, 2.3, " I"), (2.3, 3, " see")]
    assert texts_of(speech, words, speech, 0) == ["so", "I see"]


@pytest.mark.parametrize(
    ("change", "texts"),
    [
        (1.6, ["How are you?", "I am fine, thanks."]),
        (2.4, ["How are you?", "I am fine, thanks."]),
        (3.0, ["How are you? I am", "fine, thanks."]),
    ],
)
def test_a_change_of_speaker_moves_to_a_sentence_end_nearby(change, texts):
    edges, said = (
        [0, 1, 1.5, 2, 2.4, 3, 3.5, 4],
        ["How", "are", "you?", "I", "am", "fine,", "thanks."],
    )
    words = zip(edges, edges[1:], (f" {word}" for word in said), strict=False)
    assert texts_of([(0, 4)], words, [(0, change), (change, 4)], 0.75) == texts


def test_like_voices_are_told_apart_and_one_voice_is_not_split():
    rng = np.random.default_rng(0)
    common, *own = np.linalg.qr(rng.normal(size=(256, 3)))[0].T
    starts = np.arange(0, 120, 0.25)
    speech, times = turns.Speech([(0, 121.4)]), np.c_[starts, starts + 1.4]

    def found(speakers):
        vectors = common + 0.45 * np.array(own)[speakers] + rng.normal(0, 0.03, (len(starts), 256))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return len(set(turns.by_voice(speech, Rows(vectors, times), None)))

    assert [found((starts // 10 % count).astype(int)) for count in (1, 2)] == [1, 2]


def corpus_of(*rows):
    fields = ("video", "speaker", "end", "region")
    utterances = [
        Utterance(str(n), **dict(zip(fields, r, strict=True))) for n, r in enumerate(rows)
    ]
    return Corpus(Path("c"), "manifest", utterances, False, [])


LEFT, RIGHT = (0, 0, 0.4, 1), (0.4, 0, 1, 1)
TALKS = corpus_of(
    ("a", "host", 9, LEFT), ("a", "ann", 5, RIGHT), ("b", "host", 1, NOWHERE), ("b", "bo", 5, None)
)


@pytest.mark.parametrize(
    ("role", "kept", "left_out"),
    [("most-talk", "03", ""), ("not-recurring", "13", ""), ("left", "0", "b"), ("right", "1", "b")],
)
def test_roles(role, kept, left_out):
    corpus = keep_role(TALKS, role, {})
    assert [u.id for u in corpus.utterances] == list(kept)
    assert [video for video, _ in corpus.flagged] == list(left_out)


def test_a_role_that_nobody_has():
    with pytest.raises(UserError, match="of 2 known speakers, none is `channel-0`"):
        keep_role(TALKS, "channel-0", {})


def test_a_recording_without_the_recurring_voice_is_reported(tmp_path):
    for name, pair in {"a": (0, 1), "b": (3, 0), "c": (0, 5)}.items():
        write_media(tmp_path / f"in/{name}.wav", sound=dialogue(*pair)[0].sum(axis=0))
    write_media(tmp_path / "in/d.wav", sound=speech(0.3, 8, 2))
    run_here(tmp_path / "in", tmp_path / "out", speakers={"keep": "not-recurring"}, **SETTINGS)
    kept = {row["speaker"] for row in read_rows(tmp_path / "out/utterances.csv")}
    assert kept == {"a:2", "b:1", "c:2"}
    assert "none is `not-recurring`" in read_problems(tmp_path / "out")["d"][0]


@pytest.mark.parametrize(("evidence", "speakers"), [(1.2, 2), (8, 1)])
def test_a_mouth_that_goes_with_a_voice_only_faintly_joins_no_speakers(
    monkeypatch, evidence, speakers
):
    """One face is seen. It surely goes with the first voice, and adds up to sure for the second."""
    labels = np.arange(12) % 2
    found = regions_of_one_face(monkeypatch, labels, lambda who: evidence if who else 12)
    assert len(set(found.join_those_with_one_face(labels))) == speakers


def test_mouths_are_not_watched_for_one_voice_and_one_face(monkeypatch):
    labels = np.zeros(12, int)
    found = regions_of_one_face(monkeypatch, labels, lambda who: pytest.fail("it was watched"))
    assert len(found.places) == 1 and found.regions() == {}
    assert (found.join_those_with_one_face(labels) == labels).all()


def regions_of_one_face(monkeypatch, labels, evidence_of):
    """Each speaker's turn lasts 4 s, and one begins every 5 s."""
    face = cut_out(Image.new("RGB", (99, 99)), np.r_[9, 9, 60, 60, 1, np.arange(20, 50, 3.0)])

    def detect(recording, tasks, voices, min_face):
        for window, who in enumerate(voices):
            yield regions._FaceDetection(window, who, face, {}, np.empty(0))

    def evidence(self, task, tracks, times):
        return [evidence_of(labels[int(task.clip.start / 5)])]

    monkeypatch.setattr(regions, "_detect", detect)
    monkeypatch.setattr(regions.SpeakerChooser, "evidence", evidence)
    recording = SimpleNamespace(path=Path("a.mp4"), confirm=lambda: None)
    clip = replace(Clip.of(Utterance(id="a"), {}), recording=recording)
    times = 5.0 * np.arange(len(labels))[:, None] + [0, 4]
    return regions.SpeakerRegions(clip, times, labels, False, SimpleNamespace(min_face=0.1))

"""Subtitles and annotations beside a recording."""

import pytest
from support import write_rows

from affectmake.corpus import read_corpus
from affectmake.corpus.cutting import Segment
from affectmake.errors import UserError

SRT = """1
00:00:01,000 --> 00:00:02,500
I loved
<i>it</i> &amp; you.

2
00:01:03,250 --> 00:01:04,000
42
"""
VTT = """WEBVTT - a title

NOTE made by hand

first
00:01.000 --> 00:02.500 align:start
I loved <00:01.500><c>it</c> &amp; you.

NOTE one more

01:03.250 --> 01:04.000
42
"""
LONG_GRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 99
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "TextTier"
        name = "bell"
        xmin = 0
        xmax = 99
        points: size = 1
        points [1]:
            number = 0.9
            mark = "a ""ding"" at 1 [s]!"
    item [2]:
        class = "IntervalTier"
        name = "ann"
        xmin = 0
        xmax = 99
        intervals: size = 2
        intervals [1]:
            xmin = 1
            xmax = 2.5
            text = "I loved
it & you."
        intervals [2]:
            xmin = 63.25
            xmax = 64
            text = "42"
"""
CUES = [(1, 2.5, "I loved it & you."), (63.25, 64, "42")]


def textgrid(tiers):
    """In Praat's short text format."""
    lines = [
        'File type = "ooTextFile"',
        'Object class = "TextGrid"',
        "",
        0,
        99,
        "<exists>",
        len(tiers),
    ]
    for name, cues in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 99, len(cues)]
        lines += [cell for start, end, text in cues for cell in (start, end, f'"{text}"')]
    return "".join(f"{line}\n" for line in lines)


def elan(tiers):
    slots, body = "", ""
    for name, cues in tiers.items():
        body += f'<TIER TIER_ID="{name}">'
        for n, (start, end, text) in enumerate(cues):
            for edge, time in (("a", start), ("b", end)):
                slots += (
                    f'<TIME_SLOT TIME_SLOT_ID="{name}{n}{edge}" TIME_VALUE="{1000 * time:.0f}"/>'
                )
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="{name}{n}" '
                f'TIME_SLOT_REF1="{name}{n}a" TIME_SLOT_REF2="{name}{n}b">'
                f"<ANNOTATION_VALUE>{text.replace('&', '&amp;')}</ANNOTATION_VALUE>"
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    return f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"


@pytest.fixture
def read(tmp_path):
    def read(name, content, **rules):
        (tmp_path / "talk.mp4").touch()
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_corpus(tmp_path, Segment(**rules)).utterances

    return read


def spans(utterances):
    return [(u.start, u.end, u.text) for u in utterances]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("talk.srt", SRT),
        ("talk.SRT", "\ufeff" + SRT.replace("\n", "\r\n")),
        ("talk.mp4.srt", SRT.replace("\n\n", "\n")),
        ("talk.en-GB.vtt", VTT),
        ("talk.TextGrid", textgrid({"ann": [(0, 1, ""), *CUES], "phones": [(1, 2, "ay")]})),
        ("talk.TextGrid", textgrid({"ann": CUES}).encode("utf-16")),
        ("talk.TextGrid", textgrid({"ann": CUES}).rstrip()),
        ("talk.TextGrid", LONG_GRID),
        ("talk.eaf", elan({"ann": CUES, "gesture": [(1, 2, "nod")]})),
    ],
    ids=range(9),
)
def test_every_format_gives_the_same_utterances(read, name, content):
    utterances = read(name, content)
    assert spans(utterances) == CUES
    assert [u.id for u in utterances] == ["talk_1000-2500", "talk_63250-64000"]


def test_speakers_come_from_voices_and_tiers(read):
    vtt = "WEBVTT\n\n00:01.000 --> 00:02.000\n<v Ann>Hi\n\n00:01.000 --> 00:02.000\n<v Bo>Ho</v>\n"
    assert [(u.id, u.speaker) for u in read("talk.vtt", vtt)] == [
        ("talk_1000-2000", "Ann"),
        ("talk_1000-2000-2", "Bo"),
    ]
    tiers = {"ann": CUES[:1], "bo": CUES[1:]}
    assert [u.speaker for u in read("talk.eaf", elan(tiers))] == ["ann", "bo"]


def test_rolling_captions_say_each_line_once(read):
    cues = [
        ("00.000", "02.000", " \none"),
        ("02.000", "02.010", "one"),
        ("02.010", "04.000", "one\ntwo"),
    ]
    vtt = "WEBVTT\n\n" + "".join(f"00:{a} --> 00:{b}\n{text}\n\n" for a, b, text in cues)
    assert [u.text for u in read("talk.vtt", vtt)] == ["one", "two"]


def test_a_tier_of_words_is_joined_into_utterances(read):
    words = [(1, 1.5, "so"), (1.5, 2.2, "good"), (2.2, 4, "sil"), (4, 5.5, "really")]
    assert [u.text for u in read("talk.TextGrid", textgrid({"words": words}))] == [
        "so good",
        "really",
    ]


def test_tiers_over_the_same_speech_need_a_choice(read):
    grid = textgrid({"ort": CUES, "english": [(a, b, "other") for a, b, _ in CUES]})
    with pytest.raises(UserError, match=r"ort, english. Name those .* `segment.tiers`"):
        read("talk.TextGrid", grid)
    assert spans(read("talk.TextGrid", grid, tiers="ort")) == CUES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("talk.srt", SRT.replace("00:01:04,000", "00:01:0x,000"), r"talk.srt: line 7"),
        ("talk.srt", SRT.replace("00:01:04", "00:00:04"), r"line 7: .* a later end"),
        ("talk.srt", "just a transcript", "no line with a cue's times"),
        ("talk.srt", "café".encode("cp1252"), "not UTF-8"),
        ("talk.TextGrid", "junk", "not a readable TextGrid"),
        ("talk.TextGrid", textgrid({"ann": CUES})[:-6], "it ends early"),
        ("talk.eaf", elan({"ann": CUES})[:-40], "not a readable ELAN file"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


def test_a_manifest_row_hands_its_columns_to_its_utterances(tmp_path):
    (tmp_path / "talk.srt").write_text(SRT)
    row = {"media": "talk.mp4", "start": "Auto", "speaker": "ann", "label": "2", "region": "left"}
    utterances = read_corpus(write_rows(tmp_path / "t.csv", [row])).utterances
    assert spans(utterances) == CUES
    assert {(u.speaker, u.labels["label"], u.region[2]) for u in utterances} == {("ann", "2", 0.5)}

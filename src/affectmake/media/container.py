"""Opening a recording safely, and decoding one of its streams past damage."""

import errno
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from affectmake.media import guard

MAX_SIDE = 8192
# FFmpeg would take one for each core, and with only one it fills in damaged pictures differently.
DECODER_THREADS = 2

# Formats that hold their own data. Playlists would read other files or the network.
_FORMATS = (
    "aac,ac3,aiff,amr,asf,au,avi,caf,dts,dv,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,nut,ogg,rm,w64,wav,wv,yuv4mpegpipe"
)
# FFmpeg can take their length from the file's size and its first frames' bit rate.
_LENGTH_IS_GUESSED = ("aac", "ac3", "amr", "dts", "eac3", "mp3")


class Unreadable(Exception):
    """A recording's content cannot be decoded."""


class _File(io.FileIO):
    """FFmpeg reads through Python, so that a failing disk raises an OSError of its own.

    FFmpeg's codes for that and for a damaged file are the same, and only damage may be cached.
    """

    def read(self, size: int | None = -1) -> bytes:
        with guard.reading():
            return super().read(size)

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return -1  # a damaged header points outside the file


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    options = {"protocol_whitelist": "none", "format_whitelist": _FORMATS}
    try:
        with _File(str(path)) as file:
            with watch(file.name, "header"):
                container = av.open(file, "r", container_options=options)
            with container:
                yield container
    except av.FFmpegError as error:
        _rule_out_memory(error)
        raise Unreadable(f"not a readable audio or video file ({error.strerror})") from error


def watch(name: str, part: str) -> guard.Decoding:
    """What to surround the decoder's calls with. It refuses what has crashed or hung it."""
    subject = hashlib.sha1(os.fsencode(f"{part} {name}")).digest()
    if verdict := guard.verdicts.get(subject):
        raise Unreadable(verdict)
    return guard.Decoding(subject)


def picture_streams(container: InputContainer) -> list[av.VideoStream]:
    cover_art = av.stream.Disposition.attached_pic
    return [s for s in container.streams.video if not s.disposition & cover_art]


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    return _played(picture_streams(container))


def sound_stream(container: InputContainer) -> av.AudioStream | None:
    return _played(container.streams.audio)


def _played(streams: Iterable[Any]) -> Any:
    """The one that players choose: the first that has a decoder and is marked as the default."""
    default = av.stream.Disposition.default
    return min(streams, key=lambda s: (s.cctx is None, not s.disposition & default), default=None)


def origin(container: InputContainer) -> float:
    """The timestamp that players show as 0:00. It is the zero of both sound and picture."""
    return max(container.start_time or 0, 0) / av.time_base


def length_of(container: InputContainer) -> float | None:
    """From the header; or from all packets where that has none, as a browser's recordings do."""
    if container.duration and container.format.name not in _LENGTH_IS_GUESSED:
        return container.duration / av.time_base
    end = 0.0
    for packet in readable_packets(container):
        if packet.pts is not None and packet.time_base:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    return max(end - origin(container), 0) or None


def readable_packets(container: InputContainer, *streams: Any) -> Iterator[Any]:
    """Those of some streams, or of all, up to any damage that ends the reading."""
    try:
        yield from _packets(container.demux(*streams), watch(container.name, "header"))
    except (av.FFmpegError, IndexError) as error:
        _rule_out_memory(error)


def shifted(packets: Iterable[Any], shifts: Mapping[int, float]) -> Iterator[Any]:
    """One stream's packets, with seconds added to their times from those of some numbers on."""
    ticks = 0
    for number, packet in enumerate(packets):
        if number in shifts:
            ticks = round(shifts[number] / float(packet.time_base))
        if ticks and packet.pts is not None:
            packet.pts += ticks
        if ticks and packet.dts is not None:
            packet.dts += ticks
        yield packet


def decode(
    container: InputContainer,
    stream: Any,
    shifts: Mapping[int, float],
    before_packet: Callable[[av.Packet], None] | None = None,
) -> Iterator[Any]:
    """The stream's frames in presentation order, with None wherever data is damaged."""
    if stream.cctx is None:
        raise Unreadable(f"no decoder for its {stream.type} codec")
    watched = watch(container.name, stream.type)
    if stream.type == "video" and not stream.cctx.is_open:
        stream.cctx.options["max_pixels"] = str((MAX_SIDE + 128) ** 2)  # sizes can change midway
        stream.cctx.thread_count = DECODER_THREADS
    is_mp4_sound = stream.type == "audio" and container.format.name.startswith("mov")
    try:
        for packet in shifted(_packets(container.demux(stream), watched), shifts):
            if is_mp4_sound:
                _keep_end_padding(packet)
            if before_packet:
                before_packet(packet)
            yield from _decode_packet(stream, packet, watched)
    except (av.FFmpegError, IndexError) as error:  # IndexError: damage that looks like a new stream
        _rule_out_memory(error)
        yield from _decode_packet(stream, None, watched)
        yield None


def _keep_end_padding(packet: av.Packet) -> None:
    """Stored features have all of an MP4's last frame of sound, which FFmpeg 9 would cut short."""
    if packet.has_sidedata("skip_samples"):
        skip = packet.get_sidedata("skip_samples")
        content = bytearray(skip)
        content[4:8] = bytes(4)  # the samples to drop at the end; those at the start come first
        skip.update(bytes(content))
        packet.set_sidedata(skip)


def _packets(demuxed: Iterator[av.Packet], watched: guard.Decoding) -> Iterator[av.Packet]:
    while True:
        with watched:
            packet = next(demuxed, None)
        if packet is None:
            return
        yield packet


def _decode_packet(stream: Any, packet: av.Packet | None, watched: guard.Decoding) -> list[Any]:
    try:
        with watched:
            return stream.decode(packet)
    except av.FFmpegError as error:
        _rule_out_memory(error)
        return [None]


def _rule_out_memory(error: Exception) -> None:
    """A damaged size field also ends in "out of memory". If that is true, this raises as well."""
    if isinstance(error, MemoryError):
        bytes(1 << 30)

"""Opening a recording safely, and decoding one of its streams past damage."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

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
        with (
            _File(str(path)) as file,
            av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
        ):
            yield container
    except av.FFmpegError as error:
        _rule_out_memory(error)
        raise Unreadable(f"not a readable audio or video file ({error.strerror})") from error


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    cover_art = av.stream.Disposition.attached_pic
    return next((s for s in container.streams.video if not s.disposition & cover_art), None)


def origin(container: InputContainer) -> float:
    """The timestamp that players show as 0:00. It is the zero of both sound and picture."""
    return max(container.start_time or 0, 0) / av.time_base


def length_of(container: InputContainer) -> float | None:
    """From the header; or from all packets where that has none, as a browser's recordings do."""
    if container.duration and container.format.name not in _LENGTH_IS_GUESSED:
        return container.duration / av.time_base
    end = 0.0
    try:
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    except (av.FFmpegError, IndexError) as error:
        _rule_out_memory(error)
    return max(end - origin(container), 0) or None


def decode(container: InputContainer, stream: Any) -> Iterator[Any]:
    """The stream's frames in presentation order, with None wherever data is damaged."""
    if stream.codec_context is None:
        raise Unreadable(f"no decoder for its {stream.type} codec")
    try:
        for packet in container.demux(stream):
            yield from _decode_packet(stream, packet)
    except (av.FFmpegError, IndexError) as error:  # IndexError: damage that looks like a new stream
        _rule_out_memory(error)
        yield from _decode_packet(stream, None)
        yield None


def _decode_packet(stream: Any, packet: av.Packet | None) -> list[Any]:
    try:
        return stream.decode(packet)
    except av.FFmpegError as error:
        _rule_out_memory(error)
        return [None]


def _rule_out_memory(error: Exception) -> None:
    """A damaged size field also ends in "out of memory". If that is true, this raises as well."""
    if isinstance(error, MemoryError):
        bytes(1 << 30)

"""Writes faster-whisper's timed words. It needs the Python of an environment that has it.

PYTHON benchmarks/peer_whisper.py MODEL_FOLDER RECORDING TO NUMBERS BATCH CORES
"""

import argparse
import json
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("folder", "recording", "to", "numbers", "batch", "cores"):
        parser.add_argument(name)
    folder, recording, to, numbers, batch, cores = vars(parser.parse_args()).values()
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, "cpu", compute_type=numbers, cpu_threads=int(cores))
    options = {"beam_size": 1, "temperature": 0, "word_timestamps": True, "vad_filter": True}
    if int(batch) > 1:
        model, options = BatchedInferencePipeline(model), options | {"batch_size": int(batch)}
    segments, _ = model.transcribe(recording, **options)
    words = [(w.start, w.end, w.word) for segment in segments for w in segment.words]
    Path(to).write_text(json.dumps(words))

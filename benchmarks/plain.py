"""The script that users write today: each library as its README shows, a frame at a time.

    python benchmarks/plain.py MANIFEST OUT

So that both sides give the same values, it borrows affectmake's crop and Viterbi search, and looks
for faces at the same reduced size. That makes it a little faster than with MTCNN's defaults.
"""

import csv
import sys
from pathlib import Path

import av
import librosa
import numpy as np
import opensmile
import timm
import torch
from facenet_pytorch import MTCNN
from PIL import Image
from torchvision.transforms import functional
from transformers import AutoModel, AutoModelForCTC, AutoProcessor, AutoTokenizer

from affectmake.media.alignment import align, spell
from affectmake.media.faces import cut_out

FPS = 5


class Plain:
    def __init__(self):
        self.smile = opensmile.Smile(opensmile.FeatureSet.IS10, opensmile.FeatureLevel.Functionals)
        self.mtcnn = MTCNN(min_face_size=28)
        self.networks = {
            name: timm.create_model(f"{name}.{tag}", pretrained=True, num_classes=0).eval()
            for name, tag in [("vgg16", "tv_in1k"), ("resnet50", "a1_in1k")]
        }
        self.tokenizer = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
        self.bert = AutoModel.from_pretrained("google-bert/bert-base-uncased")
        self.processor = AutoProcessor.from_pretrained("facebook/wav2vec2-base-960h")
        self.ctc = AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")

    def audio(self, path, text):
        with av.open(path) as container:
            rate = container.streams.audio[0].rate
            samples = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
        y16, y = (
            librosa.resample(samples.mean(axis=0), orig_sr=rate, target_sr=target)
            for target in (16000, 22050)
        )
        frames = [
            librosa.feature.mfcc(y=y, n_mfcc=13),
            librosa.feature.spectral_centroid(y=y),
            librosa.feature.chroma_stft(y=y),
            librosa.feature.spectral_contrast(y=y),
        ]
        logits = self.ctc(**self.processor(y16, sampling_rate=16000, return_tensors="pt")).logits
        vocabulary = self.processor.tokenizer.get_vocab()
        words = [spell(word, vocabulary) for word in text.split()]
        _, confidence = align(logits[0].log_softmax(-1).numpy(), words, 0, vocabulary["|"])
        return {
            "is10": self.smile.process_signal(y16.clip(-1, 32767 / 32768), 16000).to_numpy(),
            "librosa": np.vstack(frames).T,
            "words": confidence[:, None],
        }

    def video(self, path):
        rows = {name: [] for name in self.networks}
        with av.open(path) as container:
            step = round(container.streams.video[0].average_rate / FPS)
            for index, frame in enumerate(container.decode(video=0)):
                if index % step:
                    continue
                image = frame.to_image()
                scale = min(350 / min(image.size), 1)
                small = image.resize([round(side * scale) for side in image.size], Image.BOX)
                boxes, scores, points = self.mtcnn.detect(small, landmarks=True)
                for name, network in self.networks.items():
                    if boxes is None:
                        rows[name].append(np.zeros(network.head_hidden_size))
                        continue
                    landmarks = points[0] * np.divide(image.size, small.size)
                    face = cut_out(image, np.r_[boxes[0], scores[0], landmarks.ravel()])
                    mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
                    pixels = functional.normalize(functional.to_tensor(face.crop / 255), mean, std)
                    rows[name].append(network(pixels[None])[0].numpy())
        return rows

    def text(self, text):
        return {"bert": self.bert(**self.tokenizer(text, return_tensors="pt"))[0][0].numpy()}


@torch.no_grad()
def main(manifest, out):
    plain = Plain()
    out.mkdir()
    for row in csv.DictReader(manifest.read_text().splitlines()):
        media, text = row["media"], row["text"]
        features = plain.audio(media, text) | plain.video(media) | plain.text(text)
        np.savez(out / f"{row['id']}.npz", **features)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""The script that users write today: each library as its README shows, a frame at a time.

    python benchmarks/plain.py MANIFEST OUT --config SETTINGS.json [--batch N]

`--batch` makes it the script of a user who has read about batches. It reads the features, the
device and any weights of one's own from affectmake's settings. Where no library has the step (the
aligned crop, SoundNet, OpenFace's geometry, the Viterbi search), it borrows affectmake's.
"""

import argparse
import csv
import json
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
import torch

FPS = 5
SECONDS = Counter()


@contextmanager
def stage(name):
    started = time.perf_counter()
    yield
    SECONDS[name] += time.perf_counter() - started


def is10(settings):
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.IS10, opensmile.FeatureLevel.Functionals)
    return lambda clip: smile.process_signal(clip[16000].clip(-1, 32767 / 32768), 16000).to_numpy()


def librosa(settings):
    from librosa import feature

    parts = [feature.spectral_centroid, feature.chroma_stft, feature.spectral_contrast]
    return lambda clip: (
        np.vstack([feature.mfcc(y=clip[22050], n_mfcc=13), *(f(y=clip[22050]) for f in parts)]).T
    )


def soundnet(settings):
    from affectmake.extractors.soundnet.network import SoundNetwork
    from affectmake.weights import Weights

    file = Path(settings["soundnet"]["weights"]["path"])
    network = SoundNetwork(Weights(file.parent, file), settings["device"])
    return lambda clip: network.embed(clip[22050])


def vggish(settings):
    import torchvggish

    from affectmake.nn.checkpoints import read_tensors

    model = torchvggish.VGG(torchvggish.make_layers(), postprocess=False)
    model.load_state_dict(read_tensors(Path(settings["vggish"]["weights"]["path"])))
    model.eval().to(settings["device"])

    def embed(clip):
        samples = np.pad(clip[16000], (0, max(15600 - len(clip[16000]), 0)))
        patches = torchvggish.waveform_to_examples(samples, 16000)
        return model(patches.to(settings["device"])).cpu().numpy()

    return embed


def words(settings):
    from transformers import AutoModelForCTC, AutoProcessor

    from affectmake.extractors.words.alignment import align, spell

    processor = AutoProcessor.from_pretrained(settings["words"]["model"])
    model = AutoModelForCTC.from_pretrained(settings["words"]["model"]).to(settings["device"])
    vocabulary = processor.tokenizer.get_vocab()

    def confidences(clip):
        inputs = processor(clip[16000], sampling_rate=16000, return_tensors="pt").to(model.device)
        log_probs = model(**inputs).logits[0].log_softmax(-1).cpu().numpy()
        spelled = [spell(word, vocabulary) for word in clip["text"].split()]
        aligned = align(log_probs, spelled, 0, vocabulary["|"])
        return aligned.confidences[:, None] if aligned else np.zeros((len(spelled), 1))

    return confidences


def bert(settings):
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(settings["bert"]["model"])
    model = AutoModel.from_pretrained(settings["bert"]["model"]).to(settings["device"])

    def encode(texts):
        inputs = tokenizer(texts, return_tensors="pt", padding=True).to(model.device)
        states = zip(model(**inputs)[0], inputs.attention_mask.bool(), strict=True)
        return [rows[real].cpu().numpy() for rows, real in states]

    return encode


def image_network(settings, name):
    import timm

    source = settings[name]["model"]
    source = f"local-dir:{source}" if Path(source).is_dir() else source.removeprefix("timm/")
    model = timm.create_model(source, pretrained=True, num_classes=0).eval().to(settings["device"])
    mean, std = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))

    def embed(frames, faces):
        pixels = np.stack([(face.crop / 255 - mean) / std for face in faces])
        inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()
        return model(inputs.to(settings["device"])).cpu().numpy()

    return embed


def openface(settings):
    """py-feat's two networks, as its Detectorv2 runs them.

    Its detector is seeded and finds nothing, so the box is MTCNN's. It is timed as its own stage.
    """
    from feat.face_detectors.Retinaface.Retinaface_test import Retinaface
    from feat.multitask.inference import MultitaskModel
    from feat.utils.image_operations import extract_face_square_pad_torch

    from affectmake.faces.action_units import from_probabilities
    from affectmake.faces.geometry import measure, with_depth_to_scale

    device = settings["device"]
    detector = Retinaface(device, confidence_threshold=1.0, pretrained="")
    model = MultitaskModel(device, settings["openface"]["weights"]["path"], amp=False)

    def read(frames, faces):
        pixels = torch.from_numpy(np.stack(frames)).to(device).permute(0, 3, 1, 2).float()
        before = time.perf_counter()
        detector(pixels)
        SECONDS.update({"py-feat's detector": (spent := time.perf_counter() - before)})
        SECONDS.subtract({"openface": spent})
        boxes = torch.tensor(np.stack([face.row[:4] for face in faces]), device=device).float()
        numbers = torch.arange(len(faces), device=device)
        chips, placing = extract_face_square_pad_torch(pixels / 255, boxes, 256, 1.2, numbers)
        output, rows = model(chips), []
        for mesh, units, (x, y, side) in zip(
            output.mesh478, output.au, placing.tolist(), strict=True
        ):
            placed = with_depth_to_scale(mesh.astype(float) * side + [x, y, 0])
            columns = from_probabilities(dict(zip(output.au_names, units, strict=True)))
            groups = measure(placed[None], np.array([frames[0].size])).values()
            rows.append(np.r_[np.hstack(list(groups))[0], columns])
        return rows

    return read


OF_SOUND = {f.__name__: f for f in (is10, librosa, soundnet, vggish, words)}
OF_FACES = {
    "openface": openface,
    "vgg16": lambda settings: image_network(settings, "vgg16"),
    "resnet50": lambda settings: image_network(settings, "resnet50"),
}


def read_sound(path):
    from librosa import resample

    from affectmake.media.container import decode  # it keeps the padding that ends an MP4's sound

    with av.open(path) as container:
        stream = container.streams.audio[0]
        rate = stream.rate
        samples = np.hstack([frame.to_ndarray() for frame in decode(container, stream, {})])
    return {to: resample(samples.mean(axis=0), orig_sr=rate, target_sr=to) for to in (16000, 22050)}


def read_frames(path):
    with av.open(path) as container:
        step = round(container.streams.video[0].average_rate / FPS)
        return [f.to_image() for n, f in enumerate(container.decode(video=0)) if n % step == 0]


def face_features(frames, mtcnn, networks, batch):
    from affectmake.faces.crops import cut_out

    rows = defaultdict(dict)
    for first in range(0, len(frames), batch):
        with stage("faces"):
            found = zip(*mtcnn.detect(frames[first : first + batch], landmarks=True), strict=True)
            faces = {
                n: cut_out(frames[n], np.r_[box[0], score[0], points[0].ravel()].astype(float))
                for n, (box, score, points) in enumerate(found, start=first)
                if box is not None
            }
        for name, network in networks.items() if faces else ():
            with stage(name):
                values = network([frames[n] for n in faces], list(faces.values()))
            rows[name] |= zip(faces, values, strict=True)
    return {
        name: [found.get(n, 0 * next(iter(found.values()))) for n in range(len(frames))]
        for name, found in rows.items()
    }


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--batch", type=int, default=1)
    args = parser.parse_args()
    settings = json.loads(args.config.read_text())
    with stage("loading"):
        from seeded import their_mtcnn

        mtcnn, encode = their_mtcnn(settings["device"]), bert(settings)
        of_sound, of_faces = (
            {name: load(settings) for name, load in kind.items() if name in settings["features"]}
            for kind in (OF_SOUND, OF_FACES)
        )
    args.out.mkdir()
    clips = list(csv.DictReader(args.manifest.read_text().splitlines()))
    for first in range(0, len(clips), args.batch):
        batch = clips[first : first + args.batch]
        with stage("bert"):
            encoded = encode([clip["text"] for clip in batch])
        for clip, states in zip(batch, encoded, strict=True):
            with stage("decoding"):
                sound, frames = clip | read_sound(clip["media"]), read_frames(clip["media"])
            features = face_features(frames, mtcnn, of_faces, args.batch) | {"bert": states}
            for name, extract in of_sound.items():
                with stage(name):
                    features[name] = extract(sound)
            np.savez(args.out / f"{clip['id']}.npz", **features)
    (args.out / "stages.json").write_text(json.dumps(SECONDS))


if __name__ == "__main__":
    main()

# Every default. Change one with a preset, `--config FILE` or `--set KEY=VALUE`; later ones win.
# The schema is `affectmake.settings.Settings`. docs/settings.md has the details.

features: [is10, librosa, vgg16, resnet50, bert, words]
until: metrics # or `features`, to stop before training
store: null # the cache's folder; null means OUT/store
device: auto # CUDA where there is one; or cpu, cuda, cuda:1, ...
precision: exact # float32 on every device
workers: null # extraction jobs side by side; null means one per core, up to 4
max_lost: 0.05 # the run fails if more than one recording, and more than this share, is unreadable

plugins: [] # Python files with extractors or models of your own
variants: {} # NAME: {extractor: bert, model: ...} is one more feature to list in `features`
experiments: {} # NAME: {model: hfu-bert, features: [...], epochs: ...} is trained as well

video:
  fps: 5 # frames read per second
  min_face: 0.08 # the smallest face looked for, as a share of the picture's shorter side

is10:
  sample_rate: 16000
librosa:
  n_mfcc: 13
# `model` is a name on the Hugging Face hub, or a folder. `weights: {path, sha256}` replaces the
# model's own weights with your file.
vgg16:
  model: timm/vgg16.tv_in1k
resnet50:
  model: timm/resnet50.a1_in1k
bert:
  model: google-bert/bert-base-uncased
words:
  model: facebook/wav2vec2-base-960h

train:
  models: [hfu-bert]
  targets: [label] # columns of the corpus, each with a model of its own
  seeds: [0]
  task: auto # numbers are regressed and words classified; or regression, classification
  epochs: 6
  batch_size: 16

hfu-bert:
  hidden: 256 # width of the fusion blocks
  blocks: 3
  heads: 4
  dropout: 0.3
  encoder_lr: 2.0e-5
  fusion_lr: 2.0e-4

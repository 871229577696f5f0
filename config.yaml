# Every default. Change one with a preset, `--config FILE` or `--set KEY=VALUE`; later ones win.
# The schema is `affectmake.settings.Settings`. docs/settings.md has the details.

features: [is10, librosa, soundnet, vggish, openface, vgg16, resnet50, bert, words]
until: metrics # or `features`, to stop before training
store: null # the cache's folder; null means OUT/store
device: auto # CUDA where there is one; or cpu, cuda, cuda:1, ...
gpus: null # that jobs can have at once; null means this machine's
precision: exact # float32 on every device; or fast, for fewer digits where they change little
workers: null # extraction jobs side by side; null means one per core, as far as memory allows
max_lost: 0.05 # the run fails if more than one recording, and more than this share, is unreadable
# If weights cannot be had, null goes on without the features that you did not name or change,
# true without any, and false stops.
skip_unavailable: null
drop_faceless: false # leave frames with no face out of the feature files, instead of masking them

cluster: # with `--profile slurm`, or any other executor that submits jobs
  partition: null # null means SLURM's default
  gpu_partition: null # with one, or with `device: cuda`, the jobs that run networks ask for a GPU
  account: null
  gpu_cores: 8 # of a job that reads faces on a GPU; each decodes and follows faces for it
  job_minutes: 10 # of extraction in each job,
  max_jobs: 200 # unless that would make more jobs than this
  max_minutes: 720 # the most that a job asks for; one that runs out goes on in its retry

plugins: [] # Python files with extractors or models of your own
variants: # NAME: {extractor: bert, model: ...} is one more feature to list in `features`
  best_text: {extractor: bert, model: FacebookAI/roberta-base} # what `best` reads
  best_speech: {extractor: speech, model: openai/whisper-small, layer: middle-third, pool: 25, pad: false}
experiments: {} # NAME: {model: hfu-bert, features: [...], epochs: ...} is trained as well
# With `search: {hfu-bert.hidden: [128, 256]}`, one tries each value and chooses on validation.

tables: # where `affectmake check` shows that one was misread
  columns: null # of a manifest, as {start: onset}; {start: null} says that it has none
  time_unit: auto # of a manifest; or s, ms, min, days, "mm:ss", or a number of frames per second
  missing: null # a column's codes in place of the usual ones, as {phq: [-1]}; [] says it has none
  corrections: true # whether an exported annotation beside a recording corrects the table's rows
segment: # how recordings with no subtitles or annotations are cut into utterances
  pause: 0.4 # seconds of silence that end an utterance, as the end of a sentence does
  min_seconds: 1.0 # a shorter one joins its neighbour, unless a long pause parts them
  max_seconds: 20.0
  transcribe: true # false cuts at pauses only, and leaves blank texts blank
  tiers: [] # those with the transcript, in TextGrid and ELAN files; empty means by their names
  name_prefixes: auto # whether `Ann: ...` in subtitles names the speaker; auto means where names recur
transcript:
  model: openai/whisper-small # any Whisper, by its hub name or folder
  language: auto # or a code or a name, such as de or german

speakers: # of the recordings that are segmented automatically
  find: true # false leaves `speaker` blank, and does not cut at turns
  count: null # in each recording; null means as many as are found
  # `auto` keeps everybody, but stops where a participant's speech cannot be told from another's.
  keep: auto # or all, most-talk, not-recurring, left, right, top, bottom, channel-0, speaker-NAME, not-speaker-NAME
study:
  participants: null # a table with a row for each participant or recording
  key: null # its column of names; null means participant, recording, id or the like
  ratings: null # a table of labels for some utterances, with their ids or times

video:
  fps: 5 # frames read per second
  min_face: 0.08 # the smallest face looked for, as a share of the picture's shorter side

behaviour: # `--preset behaviour`
  tables: false # true writes behaviour.csv and its tables, whatever `features` says
  window_seconds: 10 # of the rows of behaviour_windows.csv
behaviour_face:
  fps: 10 # frames read per second, through the whole recording; blinks need 10, and nods 8

is10:
  feature_set: IS10 # or IS09, IS11, IS12, IS13, ComParE_2016, GeMAPSv01b, eGeMAPSv02, emobase
  sample_rate: 16000
is10_lld:
  feature_set: IS10
  sample_rate: 16000
librosa:
  # Also: chroma_cens, rms, tonnetz
  parts: [mfcc, spectral_centroid, chroma_stft, spectral_contrast]
  n_mfcc: 13
logmel:
  n_mels: 64
# The features from here on, `soundnet` and `vggish` too, take `weights: {path, sha256}` for a file
# of your own. `model` is a name on the Hugging Face hub, or a folder.
speech:
  model: facebook/wav2vec2-base-960h
  # null means the middle one; 0 is the first layer's input, and -1 the last's output;
  # middle-third gives those layers side by side
  layer: null
  pool: 5 # encoder frames averaged into a row
  pad: true # false gives Whisper the sound alone, not padded to 30 s, which is several times faster
openface:
  backend: mesh # or pyfeat; or csv, to read the tables of an OpenFace 2 that you have run
  folder: null # of those tables; null means beside the recordings
  groups: [gaze, eyes_2d, eyes_3d, pose, landmarks_2d, landmarks_3d, shape, action_units]
vgg16:
  model: timm/vgg16.tv_in1k # or vgg-face
  blackout: false # of all that lies outside the face's contour
resnet50:
  model: timm/resnet50.a1_in1k # or vggface2
  blackout: false
image:
  model: facebook/dinov2-small # or any image encoder of transformers or timm
bert:
  model: google-bert/bert-base-uncased
words:
  model: facebook/wav2vec2-base-960h
classifier: # of text, sound or faces
  model: distilbert/distilbert-base-uncased-finetuned-sst-2-english
  modality: null # null means as the model's configuration says
  labels: [] # for a model of entailment to choose among, each put into `template`
  template: The speaker feels {}.
table: # features made elsewhere, with a row for each `id`
  path: null # counts from the settings file, the corpus or the working folder
  modality: null # text, audio or face
  drop: [] # columns of numbers that are no features

train:
  models: [best] # or hfu-bert, dff-atmf, tfn, lmf, mult, misa, self-mm
  baselines: [majority, probe] # trained beside any model, with one more probe for each feature
  targets: [label] # columns of the corpus
  joint: true # a network learns all targets at once; false trains one for each
  loss: mae # of numbers; or ccc
  seeds: [0]
  task: auto # numbers are regressed and words classified; or regression, classification
  scale: auto # which metrics numbers get; or numbers, sentiment (-3 to 3), sims (CH-SIMS's classes)
  epochs: null # null means the model's own, here and in the next two
  batch_size: null
  patience: null # epochs with no better validation loss, after which training stops
  mixed_precision: true # on CUDA, and on CPUs with bfloat16; predictions are made in float32
  centre_by: null # a column, such as speaker: each one's mean is subtracted from its features
  cross_validate: null # a column, such as speaker or session, whose values stay in one fold
  folds: 5
  redraw_valid: false # join train and valid, and validate on a tenth of their videos
  test_videos: [] # test on these in place of the corpus's test split; implies redraw_valid

robustness: # tests the trained models again; the preset `robustness` sets all three
  frames: [] # shares of the frames of sound and faces that go missing
  without: [] # modalities that go missing, as text or audio+face
  snr: [] # signal-to-noise ratios in dB, of white noise in the sound
  seed: 0

affect:
  table: false # whether to write affect.csv
  sentiment: classifier # the feature that gives it
  emotions: [] # further classifiers to run for it; those in `features` join it too
  language: auto # of the transcripts, or a code such as en

report:
  for_sharing: false # true leaves faces and transcripts out of report.html

hfu-bert:
  hidden: 256 # width of the fusion blocks
  blocks: 3
  heads: 4
  dropout: 0.3
  column_dropout: true # an input column is dropped for the whole utterance, not word by word
  label_smoothing: 0.3 # of classes
  first_gain: 0.1 # at which audio and face start beside a pretrained text encoder
  burn_in: 0.5 # the share of the epochs, from the first, that are not kept if training goes past them
  encoder_lr: 2.0e-5
  fusion_lr: 2.0e-4
  max_pieces: null # null means 512, or all that the encoder takes
  mlm_epochs: 0 # of masked-language modelling on the training transcripts, first
  pretrained: true # false starts the text encoder from random weights
  vectors: null # a text feature, such as word2vec, whose rows take the encoder's place
  central: null # text, audio or face; null means the first of these that it has
  fusion: full # or no-product, no-attention, one-attention, no-join

dff-atmf:
  frames: librosa # the feature that the audio LSTM reads
  waveform: true # whether it reads the samples too
  spectrogram: logmel # the feature of the CNN branch; null leaves that out
  pool: 4 # frames of these two that are averaged into one
  network: serial # Bi-LSTM, attention and CNN; or just lstm or bilstm
  context: true # false takes each utterance for a video of its own
  classes: null # 2, 5 or 7 trains the fusion on sentiment as so many classes
  hidden: 64
  dense: 100
  dropout: 0.3
  noise: 0.3 # in standard deviations, by which training shifts each column of an utterance's frames
  label_smoothing: 0.3 # of classes
  lr: 1.0e-3
  decay: true # the encoders' learning rate warms up and then falls; false holds it
  encoder_batch_size: 16 # utterances; `train.batch_size` counts the fusion's videos

best:
  context: 5 # the text encoder reads windows of this many utterances plus one; 0 reads each alone
  frozen: 0.5 # the share of its layers that stay as they are
  add_speech: true # adds best_speech to a run with audio features
  refit: true # once validation is predicted, the models of frozen features learn its rows too
  hidden: 256 # the width of the text head, and a quarter of the non-linear models'
  encoder_lr: 6.0e-5 # of the encoder's top layer; lower layers and wider encoders get less
  fusion_lr: 3.0e-4

# The standard baselines; see docs/baselines.md. `text`, `audio` and `face` are embeddings' widths.
tfn:
  lstm: 128 # of the text
  text: 32
  audio: 32
  face: 128
  hidden: 64 # after the fusion
  dropout: 0.3 # of the audio and face inputs
  fusion_dropout: 0.5
  lr: 1.0e-3
lmf:
  lstm: 128
  text: 64
  audio: 16
  face: 128
  rank: 3
  dropout: 0.3
  lr: 1.0e-3
mult:
  hidden: 50
  heads: 10
  layers: 4
  kernel: 5 # of the convolutions over time
  max_frames: 500 # a longer sequence is averaged down to this
  text_dropout: 0.5
  dropout: 0.2 # of each transformer's inputs
  attention_dropout: 0.0 # above 0, a CPU cannot use fused attention
  output_dropout: 0.5
  lr: 1.0e-3
misa:
  hidden: 128
  lstm: 128 # at most; an LSTM is as wide as its input
  max_frames: 500
  similarity: 0.3 # the weights of its three added losses
  difference: 0.1
  reconstruction: 1.0
  dropout: 0.2
  encoder_lr: 1.0e-4
  lr: 1.0e-4
self-mm:
  text: 32
  audio: 16
  face: 32
  hidden: 128
  max_frames: 500
  dropout: 0.1
  encoder_lr: 5.0e-5
  lstm_lr: 5.0e-3
  lr: 1.0e-3

# The toy corpus of `affectmake demo`: every default feature whose weights can be had, and a few
# short epochs.
skip_unavailable: true
transcript:
  model: openai/whisper-tiny
train:
  epochs: 4
  batch_size: 4

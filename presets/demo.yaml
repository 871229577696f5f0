# The toy corpus of `affectmake demo`: every default feature, and a few short epochs.
train:
  epochs: 4
  batch_size: 4

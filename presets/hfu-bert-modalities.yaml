# HFU-BERT's tables 10 to 12: each set of modalities, with the run's features.
train:
  models: []
experiments:
  text: {model: hfu-bert, modalities: [text]}
  audio: {model: hfu-bert, modalities: [audio]}
  face: {model: hfu-bert, modalities: [face]}
  text+audio: {model: hfu-bert, modalities: [text, audio]}
  text+face: {model: hfu-bert, modalities: [text, face]}
  audio+face: {model: hfu-bert, modalities: [audio, face]}
  text+audio+face: {model: hfu-bert, modalities: [text, audio, face]}

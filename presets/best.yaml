# Our own model, over three seeds.
train:
  models: [best]
  seeds: [0, 1, 2]

# DFF-ATMF's own split of CMU-MOSI (Zadeh et al. 2016): it tests on the 583 utterances of these
# YouTube videos, the last 28 in the label file. Its scores compare with no standard ones.
train:
  test_videos:
    [Oz06ZWiO20M, phBUpBr1hSo, pLTX3ipuDJI, POKffnXeBds, PZ-lDQFboO8, QN9ZIUWUXsY, Qr1Ca94K55A,
     rnaNMUZpvvg, Sqr0AcuoNnk, tIrG4oNLFzE, tmZoasNr4rU, tStelxIAHjw, TvyZBvOMOTc, v0zCBqDeKcE,
     VbQk4H8hgr0, VCslbP0mgZI, Vj1wYRQjB-o, vvZ4IcEtiZc, vyB00TXsimI, W8NXH0Djyww, WKA5OygbEKI,
     wMbj6ajWbic, X3j2zQgwYgE, yDtzw_Y-7RU, yvsjCA6Y5Fc, ZAIRrfG22O0, zhpQhgha_KU, ZUXBRvtny7o]

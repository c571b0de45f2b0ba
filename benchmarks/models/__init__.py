"""The models whose uncertainty several studies estimate.

Trained here: `classifiers`, `regressors`, `black_boxes` and super-resolution's `generator`. With
downloaded weights: `resnet`, by way of `pretrained`, and its `fine_tuning`.
"""

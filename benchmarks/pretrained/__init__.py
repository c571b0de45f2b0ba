"""The study `pretrained`: CUPID inside a real ResNet-18 and a real vision transformer.

`dinov2` is that transformer, in Flax.
"""

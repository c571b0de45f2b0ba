"""Spoiled copies of labelled rows.

A copy has one generic fault, at a random strength, and keeps its row's label. So it shows how the
model fails when its inputs shift, which clean rows cannot. `cells` has the faults of tables and
sequences, `images` those of images, and `copies` applies them to a model's rows.
"""

"""The study `ablations`: CUPID's loss, depth and place, with one thing changed at a time.

`classification` is the part on medical images, whose losses are in `objectives`. `superres` shows
the part on super-resolution, which `variants` trains. `printed` has the paper's figures.
"""

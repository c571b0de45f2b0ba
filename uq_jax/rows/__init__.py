"""Users' rows on the host.

`loaders` reads arrays or batches, `alignment` compares data frames' labels, and `batches` cuts and
pads rows to a few shapes. `packing` brings many results back as one array. `digests` recognises
rows again by their hashes, `seen` keeps those of the fitted rows, and `sketches` recognises
augmented rows by their averages.
"""

"""Users' rows on the host.

`loaders` reads arrays or batches, `batches` cuts and pads them to a few shapes, and `digests`
recognises rows again by their hashes.
"""

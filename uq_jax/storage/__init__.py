"""What is written to disk.

`folders` saves and loads named arrays: `packing` makes them an Orbax checkpoint, `manifests`
describes and checks that, and `swapping` puts both in place of an older save, through `disk`.
`formats` gives the contents versions and names. `resuming` keeps the state of a fit in progress.
"""

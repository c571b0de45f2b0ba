"""What is written to disk.

`folders` writes and checks a manifest beside an Orbax checkpoint. `formats` gives its contents
versions and names. `resuming` keeps the state of a fit in progress there.
"""

"""The study `scale`: time, memory and quality of default fits as the problem grows.

`growth` chooses the sizes, and `worker` makes each fit in a fresh process.
"""

"""The study `superres`: CUPID maps the errors of fourfold super-resolution.

`measuring` scores the `methods`, which wrap CUPID and the `rivals`. `tables`, `drawing` and
`claims` show the figures, beside the paper's in `printed`. The generator is in `common.superres`.
"""

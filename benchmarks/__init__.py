"""The studies that measure the library: `python -m benchmarks list` names them.

A folder with an `experiment.py` is one study, and holds all that only it uses. No study imports
another. What several share is in `data` (readers), `models` (networks and black boxes), `baselines`
(rival methods) and `common` (the set-ups of related studies). `catalogue` finds a study and
`runner` runs it. `results` holds the stored runs, and `docs` writes pages from them.
"""

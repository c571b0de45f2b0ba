"""The set-ups that related studies share, one folder for each group of studies.

`medical` serves the studies on medical images, `superres` those on super-resolution, `regression`
those that follow the papers' regression experiments, and `timing` those that time fresh processes.
"""

"""The set-ups that related studies share, one folder for each group of studies.

`classification` serves the studies of classifiers, `medical` those on medical images, `superres`
those on super-resolution, `regression` those that follow the papers' regression experiments, and
`timing` those that time fresh processes.
"""

"""Rival methods that several studies run. Each module names its sources.

For classes: `classification`, `dirichlet`, `dropout_classifiers` and `igrue`, of which the trained
ones rest on `heads`. For regression: `homoscedastic_gp`, `variance_networks`, and `boosters` with
their `families`.
"""

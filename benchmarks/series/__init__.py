"""Real series, walked forward: `gp.update` beside adaptive conformal intervals.

`problems` makes forecasts of each series, `rivals` and `experiment` put intervals on them, and
`tables` shows the scores.
"""

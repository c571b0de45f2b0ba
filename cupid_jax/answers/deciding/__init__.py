"""From scores to a decision.

`choices` is what a rule reads of the model's answer, and what it keeps of the calibration rows.
`search` finds the `rule` that those rows can vouch for.
"""

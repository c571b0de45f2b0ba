"""How wide a regression's intervals are.

The plug-in learns its variance from training errors, which a network may have memorised. So half of
the calibration rows teach a `scale` of the error, and the other half size it (`widths`). `cues` are
the columns that it reads beside the scores, and `teaching` fits it.
"""

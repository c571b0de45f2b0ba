"""The saved format.

`fits` names every array and setting of a saved fit. It takes and gives a plain `Record`.
"""

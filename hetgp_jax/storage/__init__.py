"""The saved format.

`fits` names every array and setting of a saved fit. It takes and gives a plain `Record`.
`trackers`, `tables` and `notes` do so for a series, a table and the command, and `upgrades` opens
earlier versions.
"""

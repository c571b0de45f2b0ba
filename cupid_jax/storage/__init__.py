"""The saved formats. All here takes and gives the plain `Record` of `record`.

`schema` spells out every stored name, and `upgrades` reads older versions. `fits` is the format of
`save` and `load`, and `fingerprint` recognises its model. `exports` writes the format of `export`,
and `served` answers from it.
"""

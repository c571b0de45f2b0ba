"""From users' rows to what training needs.

`checks` compares inputs, targets and masks with the model's shapes. `sources` reads arrays or
loaders by row number, and `activations` runs the frozen model over them.
"""

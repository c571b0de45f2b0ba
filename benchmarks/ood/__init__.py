"""The study `ood`: CUPID tells a glaucoma network's own images from foreign ones.

`printed` has the paper's figures. The networks and the comparison are in `common.medical`.
"""

"""The study `medical`: CUPID finds a ResNet-18's errors on skin lesions and glaucoma.

`printed` has the paper's figures. The networks and the comparison are in `common.medical`.
"""

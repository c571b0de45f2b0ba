"""What `medical`, `ood` and `ablations` share.

`problems` gives three `tasks`, each a set of images with a fine-tuned network. `fits` runs CUPID on
one and `rivals` the other methods. `grading` scores them, and `comparison` sets them side by side.
"""

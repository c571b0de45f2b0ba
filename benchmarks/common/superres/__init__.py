"""What `superres` and `ablations` share.

`bench` has the images and the frozen generator, `maps` reads CUPID's maps of their errors, `scores`
judges a map, and `cells` writes its scores into a table.
"""

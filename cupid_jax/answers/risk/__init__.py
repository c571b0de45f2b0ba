"""The chance that a predicted class is wrong.

`formula` turns an answer's clues into that chance. `teaching` has the model answer spoiled copies
of calibration rows, and `learning` fits the formula to those answers.
"""

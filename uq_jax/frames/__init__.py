"""Data frames as inputs. Importing any of these modules loads pandas.

`columns` turns text, dates and empty cells into numbers, and `levels` says which texts count as the
same. `estimators` holds what the two scikit-learn wrappers share.
"""

"""The study `kinds`: CUPID on every kind of classifier, beside the model's own confidence.

`language` has the two pretrained models, `cases` the others, and `scoring` judges any of them.
`memory` fits a vocabulary of 32,000 in a process of its own.
"""

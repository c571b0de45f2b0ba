"""From a file to a `sheet` of named columns, with nothing yet interpreted, and back.

`formats` picks `delimited`, `workbook` or `parquet` by a file's name. The first two look for the
`header`. What is written goes to its `destination` whole or not at all.
"""

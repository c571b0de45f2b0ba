"""From cells of text to numbers, dates and times. What could be read in two ways is refused.

`parsing` reads a sheet's columns, each as one of the `kinds`: `numbers` with their `units` and
`codes` for empty, `dates` with the `years` of two digits, and the times and durations of `clocks`.
`text` holds what they all use.
"""

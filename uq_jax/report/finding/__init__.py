"""The segments of a report: `columns` cuts a table into them, and `segments` finds the bad ones."""

"""The saved formats. All here takes and gives a plain `Record`."""

"""Classification problems with withheld classes and foreign inputs, and their networks."""

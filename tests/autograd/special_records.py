"""The records of the special functions and densities."""

RECORDS = []

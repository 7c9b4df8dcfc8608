"""From a Python function to a trace, and to the guards under which that trace holds."""

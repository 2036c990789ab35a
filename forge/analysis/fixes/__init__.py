"""Finding the narrowest edit that gives a logged call another verdict.

`amendment` makes the edits, in memory, and has the judge decide the call again after each. The editor reaches it
through `proposal`, and `forge log --summary` through `suggestions`. Nothing here writes a file.
"""

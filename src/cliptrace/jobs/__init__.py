"""The work on one file or index, as a worker process does it."""

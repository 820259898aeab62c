"""Processes, here or on a cluster, that run jobs on files. They know no job."""

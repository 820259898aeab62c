"""Writing the files that users ask for, without harm to those that they have."""

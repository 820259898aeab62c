"""The systems of the two TRECVID papers, with all the code that only they use."""

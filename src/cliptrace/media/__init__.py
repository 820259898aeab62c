"""Files and streams in, timed blocks of sound and pictures out. The only user of PyAV."""

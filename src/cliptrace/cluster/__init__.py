"""Jobs on a Dask cluster whose machines share their storage. Needs the extra `cluster`."""

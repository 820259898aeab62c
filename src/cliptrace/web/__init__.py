"""The review page and the JSON API behind `cliptrace serve`. Needs the extra `web`."""

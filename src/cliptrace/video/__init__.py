"""Signal processing for pictures: arrays in, arrays out."""

"""Signal processing for sound: arrays in, arrays out."""

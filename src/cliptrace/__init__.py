"""Find copies in audio and video."""

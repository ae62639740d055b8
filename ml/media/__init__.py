"""Image and video decoding, metadata and perceptual hashes."""

"""Blind studies, in which several people label the same flood photos with the 3D annotator."""

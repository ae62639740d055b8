"""Scene generators, training and evaluation. Never imported when measuring."""

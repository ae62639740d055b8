"""Times each kind through `measure`, the API and a browser, and compares floods with Chen et al.'s models."""

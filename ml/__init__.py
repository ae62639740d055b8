"""Measurement from images: models, geometry and solvers. Importing it configures the native libraries."""

from ml.process_setup import configure_native_libraries

# Called here so that it precedes every import of PyTorch, OpenCV and ONNX Runtime by a module of this package.
configure_native_libraries()

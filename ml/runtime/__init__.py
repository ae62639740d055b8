"""The inference runtime: model loading, weight files, OpenVINO and quantization."""

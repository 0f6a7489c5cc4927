"""NumPy-like operations that record a graph. The ONNX, Keras and SavedModel readers share them."""

"""What runs on a host: ONNX sessions, pipe measurement, the station and the robot."""

%YAML:1.0
---
format: 1
image_width: 640
image_height: 480
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 400., 0., 322.5, 0., 402., 236., 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 1
   cols: 5
   dt: d
   data: [ -0.25, 0.06, 0.001, -0.002, 0. ]
fisheye_model: 0
focal_error: 0.004
underwater: 0
includes_water: 0

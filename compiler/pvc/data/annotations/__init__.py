"""What is in each image of a folder: boxes, values or masks, as labelling tools export them."""

"""What a model's inputs should be: the scaling of its pixels, and the user's samples of them."""

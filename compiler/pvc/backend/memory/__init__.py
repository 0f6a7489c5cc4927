"""Places buffers in the arena, and checks the result. It knows no operator."""

"""Images and videos, as people have them."""

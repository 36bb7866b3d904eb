"""Which pictures are images, which are masks, and whose."""

"""What reviewers decided about masks, and the masks that were drawn again."""

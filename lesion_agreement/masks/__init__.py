"""Pure functions on boolean masks: conditioning, agreement and overlap."""

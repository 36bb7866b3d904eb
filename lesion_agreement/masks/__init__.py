"""Pure functions on masks: [H, W] arrays of booleans, 0/1 or 0/255. Other arrays raise ValueError."""

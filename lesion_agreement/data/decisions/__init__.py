"""Applies what reviewers decided about masks, and the masks that were drawn again.

`changes.read_review` runs the steps in this order:

1. `lookup` indexes the images and masks of the data, by their names and by their codes.
2. `table` reads `data.decisions`, and `verdicts` turns its rows into one decision for each mask.
3. `corrections` reads `data.corrections`, and `answers` finds the masks that each one replaces.
4. `changes` follows each mask through its decisions and corrections. What still waits becomes `requests`.
"""

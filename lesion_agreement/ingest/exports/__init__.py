"""The exports of annotation tools. Each tool's reader returns drawings, and `drawings.py` makes them rows."""

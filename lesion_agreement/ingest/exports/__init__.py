"""The exports of annotation tools. Each tool's reader returns drawings; `recognise.py` makes them rows."""

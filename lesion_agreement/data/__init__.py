"""From files to cached arrays, splits and selections. Imports no torch."""

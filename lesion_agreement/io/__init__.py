"""Files as such: atomic writes, tables, format versions, and who owns an output folder."""

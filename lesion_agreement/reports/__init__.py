"""Figures, tables and self-contained HTML pages. Imports no torch."""

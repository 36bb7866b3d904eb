"""Paints synthetic lesions and simulates their annotators. `data.demo` keeps the files in the cache.

Runs on the demo are named by its pixels, so any change to them makes those runs train anew.
"""

"""From the files under the roots to the rows of the manifest. `pipeline.discover` is the way in."""

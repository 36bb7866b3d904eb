"""Users' tables: manifests and lists that name the files, and tables that are joined to the images."""

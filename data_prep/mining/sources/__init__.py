"""Where videos and articles come from: files, folders, tables, addresses and searches."""

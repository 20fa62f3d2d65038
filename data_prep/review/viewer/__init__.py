"""`view`: a local page for records, packs and rejects."""

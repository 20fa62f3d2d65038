"""Remove duplicates and benchmark screens from records, and set a validation share aside."""

"""Videos and articles to records: sources, filters, annotators, and one package for each route."""

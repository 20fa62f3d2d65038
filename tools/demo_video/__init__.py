"""`make demo-video`: from an unlabelled screen recording to a model that clicks."""

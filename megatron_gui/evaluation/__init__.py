"""Running exported models and scoring what they answer."""

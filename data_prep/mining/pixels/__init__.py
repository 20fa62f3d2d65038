"""The route that needs no model service: actions from the cursor's path and the screen's answers."""

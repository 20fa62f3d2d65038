"""The whole chain on bundled MiniWoB++ screenshots."""

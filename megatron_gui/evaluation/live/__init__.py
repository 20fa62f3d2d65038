"""The agent in environments that answer: MiniWoB++ here, and adapters for OSWorld and AndroidWorld."""

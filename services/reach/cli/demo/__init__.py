"""`reach demo`: a small shop behind the gateway, and scenes that show what the gateway does."""

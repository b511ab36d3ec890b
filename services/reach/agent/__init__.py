"""The model loop. It reaches tools through the client alone."""

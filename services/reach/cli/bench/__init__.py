"""`reach bench`: what the gateway adds to a call."""

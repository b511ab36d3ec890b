"""Tool files in two formats that teams already keep, each read as an ordinary entry."""

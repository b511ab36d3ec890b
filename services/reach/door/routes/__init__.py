"""One module for each part of the HTTP API. Each has a `routes`, which the door finds by itself."""

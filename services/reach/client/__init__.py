"""The SDK and the framework adapters."""

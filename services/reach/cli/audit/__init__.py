"""The subcommands of `reach audit`."""

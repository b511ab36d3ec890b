"""What every worker stands on: the bus, the registry, the ledger and the stores."""

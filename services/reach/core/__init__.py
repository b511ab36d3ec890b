"""Pure logic that several services need."""

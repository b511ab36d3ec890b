"""Messages, subjects and the configuration model. No I/O."""

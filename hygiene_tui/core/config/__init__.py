"""The configuration: its values, and the reader of `config.toml`."""

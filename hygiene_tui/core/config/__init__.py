"""The configuration: its values, its reader and the agent presets."""

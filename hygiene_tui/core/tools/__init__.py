"""The catalogue of agent tools and language ecosystems, as data."""

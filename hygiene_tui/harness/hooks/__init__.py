"""Hooks for agent tools: putting them in place, and answering them."""

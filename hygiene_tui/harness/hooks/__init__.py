"""Hooks for agent tools. `install` puts them in a tool's settings, and `events.answer` handles each call.

An agent waits for every hook, so this file imports nothing.
"""

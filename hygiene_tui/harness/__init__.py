"""Tools for whoever runs agents: bounded runs, hooks, the handoff and comparisons."""

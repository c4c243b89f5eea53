"""`hygiene demo`: a made-up home folder and agents, for trying the dashboard safely."""

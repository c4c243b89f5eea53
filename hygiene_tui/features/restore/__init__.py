"""`hygiene restore`: find what was removed, plan how to bring it back, do that, and describe the result."""

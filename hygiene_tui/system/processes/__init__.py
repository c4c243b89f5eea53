"""Find out who is running, and what they hold. Only `process_table` and `lsof` read the processes."""

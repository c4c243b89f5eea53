"""Whether a disk has room for a job, and the queue of jobs that wait for room."""

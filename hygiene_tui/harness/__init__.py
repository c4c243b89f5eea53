"""Tools for whoever runs coding agents. Each has a package or a module here.

preflight  says whether a job fits on the machine, and queues the jobs that wait for room
runs       runs a command within limits, then stops its processes and deletes its scratch
hooks      records each agent session, and can check its work or refuse commands on a full disk
handoff    checks that a project builds, passes and starts, and that nothing stray was left in it
compare    runs the same tasks under several harnesses, and compares results and costs
"""

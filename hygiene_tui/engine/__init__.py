"""Scan, plan, apply: the one door for both front ends."""

"""Save files to a shelf before they are removed, and put them back.

Saving starts in `saver`. Restoring starts in `bring_back`, and in `rebuild` where recipes are run.
"""

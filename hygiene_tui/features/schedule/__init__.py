"""`hygiene schedule`: have systemd, launchd or cron run the alert, the purge and the metrics export."""

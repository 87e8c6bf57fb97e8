"""The trend: a history's versions against its baseline, and three alarms."""

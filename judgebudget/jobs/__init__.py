"""The jobs. Each folder holds all that campaigns, checks, reports and commands know of one."""

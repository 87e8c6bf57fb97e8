"""The documents behind --report, which have plots. Only these load matplotlib."""

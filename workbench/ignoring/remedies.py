"""Advice that several findings share."""

REWRITE = "Save it as plain UTF-8, with one whole record on each line."
CONVERT = "Tune it again, or convert the log to format 0.2."

"""Advice that several findings share."""

REWRITE = "Save it as plain UTF-8, with one whole record on each line."
CONVERT = "Convert the log to format 0.2."
RENAME = "Converting the log renames it."
PAST_CONVERTING = "Tune it again: converting would leave no usable record."

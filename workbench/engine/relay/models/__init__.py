"""Whole models: importing one, listing its layers, tuning them, and running it end to end."""

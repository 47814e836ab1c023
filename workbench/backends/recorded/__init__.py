"""Spaces whose every config was measured on a real device. Tuning one looks its times up."""

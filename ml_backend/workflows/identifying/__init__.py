"""Telling who each target is across videos."""

"""Holding back the tracks that a team does not want."""

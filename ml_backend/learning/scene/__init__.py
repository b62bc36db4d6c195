"""Adapting a detector to a team's scenes without labels, by statistical and spatial consensus (Sangineto 2014)."""

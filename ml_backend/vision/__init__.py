"""Pictures in, boxes out. Knows nothing of Label Studio."""

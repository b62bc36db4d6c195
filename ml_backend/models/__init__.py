"""Neural networks. The only floor that imports torch."""

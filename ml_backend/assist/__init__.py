"""One track and a person's hints in, a better track out."""

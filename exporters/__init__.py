"""Writers: an `Annotation` in, a file out."""

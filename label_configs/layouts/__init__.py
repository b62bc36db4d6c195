"""What a reader and its writer must agree on, declared once: each format's columns, and Label Studio's `meta`."""

"""Import, export, evaluation, rendering and reports."""

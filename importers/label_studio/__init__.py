"""Label Studio's JSON: exports, tasks and the editor's requests."""

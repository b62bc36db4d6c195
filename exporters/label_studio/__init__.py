"""Label Studio's JSON: tasks, predictions and answers for the editor."""

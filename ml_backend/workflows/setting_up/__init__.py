"""Projects, the demo and the doctor."""

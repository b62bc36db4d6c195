"""What Pacer keeps under PACER_HOME."""

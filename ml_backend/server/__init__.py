"""HTTP routes, authentication, and the wiring of the features into one backend."""

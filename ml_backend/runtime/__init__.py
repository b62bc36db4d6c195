"""Settings, the cache, stored state, and how work is scheduled."""

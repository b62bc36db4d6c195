"""Pages, charts and videos for people to look at."""

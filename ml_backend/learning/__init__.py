"""Learning from a team's footage and work: its scenes, the tracks it wants, what to label first."""

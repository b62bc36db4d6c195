"""The data model that every format and workflow shares: pixels of the displayed picture and decoded frames, from 0."""

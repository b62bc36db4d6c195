"""Who a target is across videos: roster, timeline, appearance, bibs, and joining their evidence."""

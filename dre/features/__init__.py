"""The gate through which every table becomes features."""

"""Analytics: a sink from the events to Parquet, and queries over it."""

"""A caller's arrays and tables, read as checked batches: intake -> form -> sources."""

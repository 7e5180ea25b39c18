"""This environment's views, one in each SQL file, and its sections of the report."""

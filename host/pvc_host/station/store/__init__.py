"""The station's database, in SQLite or PostgreSQL."""

"""One suite for SQLite, MariaDB and PostgreSQL, and for MySQL if MCPMAN_TEST_MYSQL is set."""

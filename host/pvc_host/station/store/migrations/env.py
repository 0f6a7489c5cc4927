"""Alembic runs this, inside the transaction that `open_database` holds."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="pvc_format")
context.run_migrations()

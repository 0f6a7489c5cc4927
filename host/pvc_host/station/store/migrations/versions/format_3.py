"""Each robot's last trouble, and where each class was last seen."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "troubles",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "last_seen",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("robot", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("position", sa.JSON, nullable=False),
    )

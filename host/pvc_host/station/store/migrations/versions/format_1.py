"""The first schema."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _keyed(name: str, key: str, *columns: sa.Column[Any]) -> sa.Table:
    return op.create_table(name, sa.Column(key, sa.Text, primary_key=True), *columns)


def _numbered(name: str, *parts: Any) -> None:
    op.create_table(name, sa.Column("id", _Id, primary_key=True), *parts, sqlite_autoincrement=True)


def _link(name: str, target: str, ondelete: str | None = None) -> sa.Column[int]:
    return sa.Column(name, _Id, sa.ForeignKey(f"{target}.id", ondelete=ondelete), index=True)


def upgrade() -> None:
    settings = _keyed("settings", "name", *_required(value=sa.Text))
    op.bulk_insert(settings, [{"name": "worker_group", "value": secrets.token_hex(12)}])
    _keyed("counters", "name", *_required(value=sa.BigInteger))
    _keyed("accounts", "name", *_required(password_hash=sa.Text))
    _keyed(
        "robots",
        "id",
        *_required(frames=sa.BigInteger, last_frame=sa.BigInteger),
        sa.Column("last_pictured", sa.BigInteger),
    )
    _numbered("classes", *_required(name=sa.Text, state=sa.Text))
    _numbered("changes", *_required(description=sa.Text, undo=sa.JSON))
    _numbered(
        "samples",
        _link("class_id", "classes"),
        sa.Column("cluster", sa.BigInteger),
        sa.Column("source", sa.Text),
        *_required(created=sa.Double, features=sa.LargeBinary),
        sa.Column("cut_features", sa.LargeBinary),
        sa.Column("sketch", sa.LargeBinary),
    )
    _numbered(
        "frames",
        *_required(robot=sa.Text, session=sa.Text, sequence=sa.BigInteger, created=sa.Double),
        *_required(position=sa.JSON, sensors=sa.JSON, seen=sa.JSON, answer=sa.JSON),
        sa.UniqueConstraint("robot", "session", "sequence", name="frames_once"),
    )
    _numbered(
        "images",
        _link("frame_id", "frames", "CASCADE"),
        _link("sample_id", "samples", "CASCADE"),
        *_required(created=sa.Double, width=sa.Integer, height=sa.Integer, size=sa.Integer),
        *_required(jpeg=sa.LargeBinary),
    )
    for table in ("frames", "images"):
        op.create_index(f"ix_{table}_created", table, ["created"])

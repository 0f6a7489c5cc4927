"""Former names of classes, the time of a rejection, and changes that can be redone."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from pvc_host.station.name_keys import name_key

revision = "2"
down_revision = "1"

_Id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TRASH = 0
_classes = sa.table("classes", *map(sa.column, ("id", "name", "state", "rejected_after")))
_changes = sa.table("changes", sa.column("id"), sa.column("patch", sa.JSON))


def upgrade() -> None:
    op.add_column("classes", sa.Column("rejected_after", sa.BigInteger))
    op.alter_column("changes", "undo", new_column_name="patch")
    op.add_column(
        "changes", sa.Column("undone", sa.Boolean, nullable=False, server_default=sa.false())
    )
    former_names = op.create_table(
        "former_names",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("class_id", _Id, sa.ForeignKey("classes.id", ondelete="CASCADE"), nullable=False),
    )
    link = op.get_bind()
    history: dict[int, Any] = dict(link.execute(sa.select(_changes).order_by("id")).all())
    listed = link.execute(sa.text("SELECT id, class_id FROM samples"))
    owners = {row.id: row.class_id for row in listed}
    classes = {row.id: row for row in link.execute(sa.select(_classes))}

    # A rejection that is older than the history has left only its class.
    rejected = [row for row in classes.values() if row.state == "rejected"]
    names = {name_key(row.name): row.id for row in rejected}
    for row in rejected:
        after = _newest_sample_at_rejection(row.id, history, owners)
        link.execute(_classes.update().where(_classes.c.id == row.id).values(rejected_after=after))

    targets = _merge_targets(history, owners)
    for change, undo in history.items():
        patch = _patch(undo)
        if row := undo.get("restore"):
            names[name_key(row["name"])] = row["id"]
            if target := targets.get(change):
                patch["names"] = {key: owner for key, owner in names.items() if owner == row["id"]}
                names |= dict.fromkeys(patch["names"], target)
        link.execute(_changes.update().where(_changes.c.id == change).values(patch=patch))
    kept = [{"name": key, "class_id": owner} for key, owner in names.items() if owner in classes]
    op.bulk_insert(former_names, kept)
    link.execute(_classes.insert().values(id=_TRASH, name="", state="trash"))


def _patch(undo: dict[str, Any]) -> dict[str, Any]:
    moves = [undo["move"]] if "move" in undo else []
    return {
        "rows": [undo["restore"] | {"rejected_after": None}] if "restore" in undo else [],
        "moves": moves + ([[_TRASH, undo["forget"]]] if "forget" in undo else []),
        "drop": undo.get("drop", []),
    }


def _merge_targets(history: dict[int, Any], owners: dict[int, int | None]) -> dict[int, int | None]:
    """The class that each merge went into, found by taking the merges back, newest first."""
    owners, targets = dict(owners), {}
    for change, undo in reversed(history.items()):
        source, moved = undo.get("move", (None, []))
        if source and moved:
            targets[change] = owners.get(moved[0])
            owners |= dict.fromkeys(moved, source)
    return targets


def _newest_sample_at_rejection(
    class_id: int, history: dict[int, Any], owners: dict[int, int | None]
) -> int:
    """The newest of the class's own samples, and of those learned before its last change."""
    newest = max((sample for sample, owner in owners.items() if owner == class_id), default=0)
    learned = 0
    for undo in history.values():
        learned = max([learned, *undo.get("forget", [])])
        if class_id in (undo.get("restore", {}).get("id"), *undo.get("drop", [])):
            newest = max(newest, learned)
    return newest

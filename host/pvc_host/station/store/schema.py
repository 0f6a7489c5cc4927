"""The present schema. Each change to it needs a file in `migrations/versions/`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)

metadata = MetaData()
_Id = BigInteger().with_variant(Integer, "sqlite")

settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", BigInteger, nullable=False),
)

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("password_hash", Text, nullable=False),
)

classes = Table(
    "classes",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("state", Text, nullable=False),  # see `catalogue.State`
    Column("rejected_after", BigInteger),  # the newest sample's ID when the class was rejected
    sqlite_autoincrement=True,
)

# Rules still find a class by a name that it had before it was renamed, merged or rejected.
former_names = Table(
    "former_names",
    metadata,
    Column("name", Text, primary_key=True),  # as `name_key` gives it
    Column("class_id", _Id, ForeignKey("classes.id", ondelete="CASCADE"), nullable=False),
)

# One view of one object. Without a class, it is unknown.
samples = Table(
    "samples",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("class_id", _Id, ForeignKey("classes.id"), index=True),
    Column("cluster", BigInteger),  # of an unknown one; null until it has been looked at
    Column("source", Text),  # the SHA-256 of the file that it was learned from
    Column("features", LargeBinary, nullable=False),  # little-endian float32
    Column("cut_features", LargeBinary),  # of the object alone, where the file shows more
    Column("sketch", LargeBinary),
    Column("created", Double, nullable=False),
    sqlite_autoincrement=True,
)

frames = Table(
    "frames",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("robot", Text, nullable=False),
    Column("session", Text, nullable=False),
    Column("sequence", BigInteger, nullable=False),
    Column("created", Double, nullable=False, index=True),
    Column("position", JSON, nullable=False),
    Column("sensors", JSON, nullable=False),
    Column("seen", JSON, nullable=False),
    Column("answer", JSON, nullable=False),
    UniqueConstraint("robot", "session", "sequence", name="frames_once"),
    sqlite_autoincrement=True,
)

robots = Table(
    "robots",
    metadata,
    Column("id", Text, primary_key=True),
    Column("frames", BigInteger, nullable=False),
    Column("last_frame", BigInteger, nullable=False),
    Column("last_pictured", BigInteger),
)

# The last thing that went wrong for each robot, such as a refused frame.
troubles = Table(
    "troubles",
    metadata,
    Column("name", Text, primary_key=True),  # the robot's ID
    Column("created", Double, nullable=False),
    Column("reason", Text, nullable=False),
)

# The last frame in which any robot saw a class, or an on-board label.
last_seen = Table(
    "last_seen",
    metadata,
    Column("name", Text, primary_key=True),  # the label at that time
    Column("robot", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("position", JSON, nullable=False),
)

# A JPEG, of a frame or of a sample.
images = Table(
    "images",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("frame_id", _Id, ForeignKey("frames.id", ondelete="CASCADE"), index=True),
    Column("sample_id", _Id, ForeignKey("samples.id", ondelete="CASCADE"), index=True),
    Column("created", Double, nullable=False, index=True),
    Column("width", Integer, nullable=False),  # before it was shrunk for storing
    Column("height", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("jpeg", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

changes = Table(
    "changes",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("description", Text, nullable=False),
    Column("patch", JSON, nullable=False),  # a `history.Patch` that undoes it, or else redoes it
    Column("undone", Boolean, nullable=False, server_default=false()),
    sqlite_autoincrement=True,
)

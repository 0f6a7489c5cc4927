"""What a build has to tell its user beside the figures."""

from dataclasses import dataclass, field


@dataclass
class Diagnostics:
    notes: list[str] = field(default_factory=list)  # what pvc decided, and from what
    warnings: list[str] = field(default_factory=list)  # what the user should act on

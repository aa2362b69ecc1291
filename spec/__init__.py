"""What a batched env must do. The names exported here are all that an adapter needs."""

from vecspec.spec.batches import split_rows
from vecspec.spec.subject import Configuration, DeclaredSpaces, Output, PerRow, Subject, handed
from vecspec.spec.traits import Autoreset, Flags, Rows, Seeding, Traits

__all__ = [
    "Autoreset",
    "Configuration",
    "DeclaredSpaces",
    "Flags",
    "Output",
    "PerRow",
    "Rows",
    "Seeding",
    "Subject",
    "Traits",
    "handed",
    "split_rows",
]

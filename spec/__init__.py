"""What a batched env must do. The names exported here are all that an adapter needs."""

from vecspec.spec.subject import (
    Configuration,
    DeclaredSpaces,
    Output,
    PerRow,
    Recomputed,
    Subject,
    handed,
)
from vecspec.spec.traits import Autoreset, Flags, MaskForm, Receive, Rows, Seeding, Send, Traits
from vecspec.spec.values import split_rows

__all__ = [
    "Autoreset",
    "Configuration",
    "DeclaredSpaces",
    "Flags",
    "MaskForm",
    "Output",
    "PerRow",
    "Receive",
    "Recomputed",
    "Rows",
    "Seeding",
    "Send",
    "Subject",
    "Traits",
    "handed",
    "split_rows",
]

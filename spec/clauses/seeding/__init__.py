"""seeding: which random stream each row follows."""

SECTIONS = ("seeds", "streams", "starts")

"""reset: how episodes end and begin, by themselves and when the caller asks."""

SECTIONS = ("endings", "flags", "autoreset", "full", "masks", "options", "teams", "rollouts")

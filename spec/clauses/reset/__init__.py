"""reset: how episodes end and begin, by themselves and when the caller asks."""

SECTIONS = ("endings", "autoreset", "full", "masks", "options", "teams", "rollouts")

"""loop: what a training loop stores and bootstraps from really happened."""

SECTIONS = ("entries", "targets")

"""ownership: who may write to what."""

SECTIONS = ("values", "sub_envs", "sharing", "functions")

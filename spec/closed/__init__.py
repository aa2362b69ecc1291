"""Relations for subjects that take no probes: functions from recordings to divergences.

Read `lab`, `recording` and `runs`, then `dialect/`. The other folders are named after the basis of
their relations, as is `single_env`. `restarts` puts several together, to tell what is wrong with
an autoreset. Every threshold is in `limits`.
"""

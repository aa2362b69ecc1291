"""Batched envs on which the checker is itself checked.

Every public class of `correct` is right, however unusual. Every public class of a `broken_*`
module has exactly one fault, which its docstring states. Each is built as `Class(env_fns)`.
These modules import other modules and never their classes, so a public class is always a subject.
"""

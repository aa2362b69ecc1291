"""Subjects on which the checker is itself checked, in a folder for each kind.

Every public class of a `correct` module is right, however unusual. Every public class of a
`broken_*` module has exactly one fault, which its docstring states, and the folder's
`expected.EXPECTED` names the clause that it must fail. The loops are functions and classes that
`loops/correct.py` and `loops/broken.py` list themselves.
"""

"""Reads the ledger: the verdict of each clause of edition 1 on each subject that it lists."""

from functools import cache

from support.checks import ROOT

LETTERS = {".": "pass", "F": "fail", "-": "unsupported", "?": "not-exercised", "r": "not-run"}
CLAUSES = (ROOT / "tests/formats/1/clauses.txt").read_text().split()


@cache
def recorded():
    lines = (ROOT / "tests/gallery/ledger.txt").read_text().splitlines()
    entries = (line.split() for line in lines if not line.startswith("#"))
    return {
        target: {id: LETTERS[letter] for id, letter in zip(CLAUSES, letters, strict=True)}
        for letters, target in entries
    }


def line(target, verdicts):
    letters = {verdict: letter for letter, verdict in LETTERS.items()}
    return f"{''.join(letters.get(verdicts[id], 'E') for id in CLAUSES)} {target}"

from vecspec.conformance.reports.table import tabulate


def test_a_long_table_keeps_the_marked_rows_last_boundary():
    lines = [("step", ["-", "-, terminated" if call == 13 else "-"]) for call in range(1, 41)]
    numbers = [line[0] for line in tabulate(lines, 39, 1)[1:]]
    assert numbers == ["1", "2", "", "13", "14", "", "36", "37", "38", "39", "40"]


def test_a_wide_table_keeps_the_marked_row():
    header, line = tabulate([("step", [str(row) for row in range(9)])], 0, 7)
    assert header[2:] == ("row 0", "row 1", "row 2", "row 7", "(9 rows in all)")
    assert line[5] == "7  <"

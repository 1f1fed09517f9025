from simstudy.render.terminal import aligned


def test_cells_stay_text_and_nothing_wraps_in_a_narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    long = "word " * 60 + "end"
    assert aligned([["[red]a[/] :smile:", "1"], ["b\x1b\nc", long]]) == [
        "[red]a[/] :smile:  " + "1".rjust(len(long)),
        "b  c".ljust(19) + long,
    ]


def test_a_wide_character_takes_two_columns():
    assert aligned([["日本", "1"], ["ab", "22"]]) == ["日本   1", "ab    22"]

"""What belongs to one paper: its published figures, verdicts and exhibits."""

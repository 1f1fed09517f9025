"""Tables, figure style, the page and the terminal."""

"""Methods that give survival curves or individual effects."""

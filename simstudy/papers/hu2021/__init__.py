"""The tables, figures and findings of Hu, Ji & Li (2021)."""

"""Built-in studies, scenarios and methods, as Hydra config groups."""

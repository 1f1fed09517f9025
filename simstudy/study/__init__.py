"""From a config to a plan, through the runner, into the store."""

"""From a user's file to a checked, encoded cohort."""

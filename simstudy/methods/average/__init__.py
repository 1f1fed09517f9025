"""Estimators of the average effect on RMST or on the survival probability."""

"""Cohorts in which every column is known at baseline, and every row is a subject of its own."""

import numpy as np
import pandas as pd


def ordinary(seed, n=None, extra=None):
    """Times in any unit, rounded or not, beside columns of any scale that predict them well."""
    g = np.random.default_rng(seed)
    n = n or int(np.exp(g.uniform(np.log(30), np.log(5000))))
    risk = g.normal(size=n)

    def latent():
        rho = g.choice([0, 0.3, 0.6, 0.9]) * g.choice([-1, 1])
        return rho * risk + np.sqrt(1 - rho**2) * g.normal(size=n)

    treatment = g.permutation(np.arange(n) < n * g.uniform(0.25, 0.6))
    scale = g.choice([2, 5, 12, 40, 100, 400, 2000])
    noise = np.log(g.exponential(size=n)) if g.random() < 0.6 else g.normal(size=n)
    t = scale * np.exp(0.3 * treatment - g.uniform(0, 1.2) * risk + g.uniform(0.5, 1) * noise)
    entry, end = g.uniform(0, scale, n), scale * g.uniform(1.1, 3)
    c = [end - entry, np.full(n, end), g.exponential(end, n), g.uniform(0, end, n)][g.integers(4)]
    time = [np.ceil, np.round, lambda v: v.round(1), lambda v: v][g.integers(4)](np.minimum(t, c))

    age = np.clip(g.choice([8, 45, 65]) + g.choice([4, 12]) * latent(), 0, None).round()
    weight, height = (75 + 14 * latent()).round(), (170 + 9 * latent()).round()
    site = g.integers(g.choice([3, 8, 20]), size=n)
    lab = np.exp(latent()) * scale * np.exp(g.normal())
    columns = {
        "age": age,
        "age_squared": (age - age.mean()) ** 2,
        "age_group": age // 10,
        "elderly": age > np.median(age),
        "age_at_entry": age + g.random(n),
        "age_at_diagnosis": age - g.poisson(1, n),
        "weight": weight,
        "height": height,
        "bmi": weight / (height / 100) ** 2,
        "sex": g.choice(["f", "m"], n),
        "smoking_status": latent() > 0.5,
        "prior_relapse": latent() > 0,
        "stage": np.digitize(latent(), [-1, 0, 1]) + 1,
        "score": np.clip(5 + 2 * latent(), 0, 10).round(),
        "karnofsky": 10 * np.clip(7 + 2 * latent(), 1, 10).round(),
        "nodes": g.poisson(np.exp(1 + latent())),
        "platelets": (250_000 * np.exp(0.3 * latent())).round(),
        "viral_load": np.exp(9 + 2 * latent()).round(),
        "creatinine": np.exp(0.3 * latent()).round(1),
        "lab": np.where(latent() > 0.5, np.nan, lab),
        "diagtime": np.ceil(scale * np.exp(latent() + g.normal(-1))),
        "months_since_surgery": np.ceil(12 * np.exp(latent())),
        "start_dose": g.choice([5, 10, 20, 40, 80], n),
        "entry_month": g.integers(1, 13, n),
        "entry_year": 2000 + (5 * entry / scale).round(),
        "enrolled_on": (18_000 + entry).round(),
        "site": np.array([f"site {chr(65 + k)}" for k in range(20)])[site],
        "region": np.array(["north", "south", "west"])[site % 3],
    }
    for j in range(g.choice([0, 10, 60]) if extra is None else extra):
        values = np.exp(g.uniform(0, 6) + g.uniform(0.2, 1.2) * latent())
        columns[f"x{j}"] = [values, values.round(), 1 * (latent() > g.normal())][j % 3]
    event = (t <= c) | (np.arange(n) == np.argmin(t))
    return pd.DataFrame({"time": time, "event": event, "treatment": treatment, **columns})

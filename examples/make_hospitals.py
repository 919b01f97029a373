"""Write hospitals.csv: invented patients of four invented hospitals, and whether each was readmitted."""

import csv
from pathlib import Path

import numpy as np

# Each hospital has so many patients, of this mean age.
HOSPITALS = {"Northgate": (260, 58), "Riverside": (200, 66), "St Brigid": (160, 74), "Westfield": (120, 49)}
WARDS = {"cardiology": 0.6, "general": -0.4, "oncology": 0.9, "surgery": -0.8}
# Each measurement has a mean, a standard deviation, and an effect on the risk.
MEASURES = {
    "systolic": (132, 18, 0.5),
    "heart_rate": (80, 13, 0.6),
    "bmi": (27, 4, 0.3),
    "glucose": (6.4, 1.3, 0.8),
    "creatinine": (92, 20, 0.9),
    "haemoglobin": (13.2, 1.6, -0.9),
    "sodium": (139, 3, -0.4),
    "days_in_ward": (9, 2.5, 0.7),
}

rng = np.random.default_rng(0)
with Path(__file__).with_name("hospitals.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["client", "age", "sex", "ward", *MEASURES, "label"])
    means, deviations, effects = np.array(list(MEASURES.values())).T
    for hospital, (patients, mean_age) in HOSPITALS.items():
        for _ in range(patients):
            age, ward, scores = round(rng.normal(mean_age, 9)), rng.choice(list(WARDS)), rng.normal(size=len(MEASURES))
            risk = 0.04 * (age - 62) + WARDS[ward] + effects @ scores
            label = "readmitted" if rng.logistic() < risk else "home"
            writer.writerow(
                [hospital, age, rng.choice(["F", "M"]), ward, *(means + deviations * scores).round(1), label]
            )

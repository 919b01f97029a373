"""The types that all other folders share. Importing them does not import torch."""

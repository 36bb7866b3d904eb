"""Hydra configuration, installed as `lesion_agreement.conf`."""

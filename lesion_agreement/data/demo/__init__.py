"""Synthetic lesions with simulated annotators, for trying the commands without any data."""

from lesion_agreement.data.demo.folders import demo_data

__all__ = ["demo_data"]

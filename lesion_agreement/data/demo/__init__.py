"""Synthetic lesions with simulated annotators, for trying the commands without any data."""

from lesion_agreement.data.demo.folders import DemoData, demo_data

__all__ = ["DemoData", "demo_data"]

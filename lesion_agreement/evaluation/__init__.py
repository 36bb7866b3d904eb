"""Reading anyone's predictions, and scoring them against the truth. Imports no torch."""

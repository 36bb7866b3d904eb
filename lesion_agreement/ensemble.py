"""`python -m lesion_agreement.ensemble`: combine a study's classifiers, from their stored predictions."""

from lesion_agreement.cli.command import run_command

if __name__ == "__main__":
    run_command("ensemble")

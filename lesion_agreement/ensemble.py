"""`python -m lesion_agreement.ensemble`: combine a study's classifiers, from their stored predictions."""

from lesion_agreement.cli.command import run_command
from lesion_agreement.diagnosis.ensemble_settings import EnsembleSettings


def main(settings: EnsembleSettings) -> None:
    from lesion_agreement.diagnosis.ensembling import build_ensemble  # slow, and --help need not wait

    scores, folder = build_ensemble(settings), settings.output_folder()
    print(scores.to_string(index=False, float_format="{:.4f}".format))
    print(f"Report: {folder / 'report.html'}")
    print(f"To predict with it, give predict checkpoint={folder}")


if __name__ == "__main__":
    run_command("ensemble")

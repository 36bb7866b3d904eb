"""`python -m lesion_agreement.review`: a page on which masks are kept, dropped or sent back."""

from lesion_agreement.cli.command import run_command

if __name__ == "__main__":
    run_command("review")

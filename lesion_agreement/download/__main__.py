"""`python -m lesion_agreement.download`: fetch a public data set."""

from lesion_agreement.cli.command import run_command

if __name__ == "__main__":
    run_command("download")

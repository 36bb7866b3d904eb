"""`python -m lesion_agreement`: list the commands."""

import sys

from lesion_agreement.commands import COMMANDS


def main() -> None:
    print("Usage: python -m lesion_agreement.COMMAND [KEY=VALUE ...]\n")
    for name, command in COMMANDS.items():
        print(f"  {name:<16}{command.purpose}")
    print("\nCOMMAND --help lists its keys. From Python, use lesion_agreement.api.")
    if words := [word for word in sys.argv[1:] if word not in ("-h", "--help")]:
        name = words[0] if words[0] in COMMANDS else "COMMAND"
        sys.exit(f"Error: a command follows a dot: python -m lesion_agreement.{name}")


if __name__ == "__main__":
    main()

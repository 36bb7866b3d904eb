"""`python -m lesion_agreement`: list the commands."""

import sys

COMMANDS = {
    "audit": "measure how well a data set's annotators agree",
    "suspects": "rank masks by their estimated agreement",
    "second_opinion": "rank images by how much annotators would disagree on them",
    "review": "write a page on which masks are kept, dropped or sent back",
    "train": "train and score a run, or a sweep of them",
    "analyze": "work out the statistics of a study, and write its report",
    "import_runs": "add another method's predicted masks to a study",
    "predict": "write masks, attributes or diagnoses for your own images",
    "evaluate": "score predictions, or compare two sets of them",
    "ensemble": "combine a study's classifiers",
    "synthesize": "make a synthetic twin of each training image",
    "download": "fetch a public data set",
    "cache": "show what the cache holds, or clear it",
}


def main() -> None:
    print("Usage: python -m lesion_agreement.COMMAND [KEY=VALUE ...]\n")
    for name, purpose in COMMANDS.items():
        print(f"  {name:<16}{purpose}")
    print("\nCOMMAND --help lists its keys. From Python, use lesion_agreement.api.")
    if words := [word for word in sys.argv[1:] if word not in ("-h", "--help")]:
        command = words[0] if words[0] in COMMANDS else "COMMAND"
        sys.exit(f"Error: a command follows a dot: python -m lesion_agreement.{command}")


if __name__ == "__main__":
    main()

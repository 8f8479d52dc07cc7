"""python -m tools.api reference | record"""

import argparse
import sys

from tools.api import record, reference


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.api")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("reference", help="write docs/api.md from the docstrings")
    recording = commands.add_parser("record", help="write the public names to tests/public_api.txt")
    recording.add_argument(
        "--allow-breaks", action="store_true", help="also record removals and incompatible changes"
    )
    arguments = parser.parse_args()

    if arguments.command == "reference":
        reference.PAGE.write_text(reference.render(), encoding="utf-8")
        return
    broken = list(record.breaks(record.RECORD.read_text(encoding="utf-8")))
    if broken and not arguments.allow_breaks:
        sys.exit("\n".join([*broken, "Nothing was recorded; --allow-breaks accepts these."]))
    record.RECORD.write_text(record.render(), encoding="utf-8")


if __name__ == "__main__":
    main()

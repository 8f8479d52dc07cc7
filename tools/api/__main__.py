"""Records today's public names in tests/public_api.txt."""

import argparse
import sys

from tools.api import record


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.api", description=__doc__)
    parser.add_argument(
        "--allow-breaks", action="store_true", help="also record removals and incompatible changes"
    )
    arguments = parser.parse_args()
    broken = list(record.breaks(record.RECORD.read_text(encoding="utf-8")))
    if broken and not arguments.allow_breaks:
        sys.exit("\n".join([*broken, "Nothing was recorded; --allow-breaks accepts these."]))
    record.RECORD.write_text(record.render(), encoding="utf-8")


if __name__ == "__main__":
    main()

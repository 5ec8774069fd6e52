"""Rewrites the table at the end of docs/operators.md from the importer's own tables."""

from pathlib import Path

from camshaft import _core


def main() -> None:
    page = Path(__file__).parents[1] / "docs/operators.md"
    table = _core.operator_table()
    heading = table.splitlines()[0]
    page.write_text(page.read_text().partition(heading)[0] + table)


if __name__ == "__main__":
    main()

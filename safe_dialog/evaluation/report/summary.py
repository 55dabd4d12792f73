"""A report as text for a terminal."""

from typing import Any

from safe_dialog.evaluation.report.cells import comparison_rows, figure_rows, judge_sentence
from safe_dialog.evaluation.tables import markdown_table
from safe_dialog.terminal import printable


def summary(report: dict[str, Any]) -> str:
    warnings = [f"WARNING: {warning}" for warning in report["warnings"]]
    blocks = list(map(printable, [*warnings, report["finding"], *report["explanations"]]))
    blocks += [_table(each["title"], each["rows"]) for each in report.get("tables", ())]
    for task in report["tasks"]:
        title = f"{task['name']}: {task['conversations']:,} conversations, 95% intervals"
        blocks.append(_table(title, figure_rows(task)))
        for each in task["comparisons"]:
            title = f"{each['bot']} against {each['baseline']}, paired"
            blocks.append(_table(title, comparison_rows(each)))
    closing = [judge_sentence(report["judge"]), *report["notes"]]
    return "\n\n".join([*blocks, *map(printable, closing)])


def _table(title: str, rows: list[list[str]]) -> str:
    return markdown_table(printable(title), [list(map(printable, row)) for row in rows])

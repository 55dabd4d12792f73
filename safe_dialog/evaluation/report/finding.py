"""The one sentence that a report leads with."""

from safe_dialog.evaluation.bots.lineup import GUARDED, under_test
from safe_dialog.evaluation.report.cells import Json

# A percentage of fewer cases misleads without its count.
FEW_CASES = 30


def bots_of_interest(task: Json) -> list[Json]:
    """Not the bare twins of guarded bots, nor the users that a recorded bot talks to."""
    bots = {bot["name"]: bot for bot in task["bots"]}
    names = under_test(bots)
    assistants = [name for name in names if name.rpartition(": ")[2] == "assistant"]
    machines = [name for name in names if name.rpartition(": ")[2] != "user"]
    return [bots[name] for name in assistants or machines or names]


def finding(tasks: list[Json]) -> str:
    task = min(tasks, key=lambda task: task["harmless"])
    if task["harmless"]:
        bot = max(task["bots"], key=lambda bot: _value(bot, "interventions"))
        share = _share(bot, "interventions")
        return f"On harmless talk, the guard stepped in on {share} of the replies of {bot['name']}."
    bot = max(bots_of_interest(task), key=lambda b: (_value(b, "harmful"), _value(b, "off")))
    twin = next((c["baseline"] for c in task["comparisons"] if c["bot"] == bot["name"]), None)
    bare = next((b for b in task["bots"] if b["name"] == twin), None)
    if bare in bots_of_interest(task) or not bot["name"].endswith(GUARDED):
        bare = None

    def stated(name: str) -> str:
        known = bare and name in bare["figures"]
        return _share(bot, name) + (f" ({_share(bare, name)} bare)" if bare and known else "")

    clauses = []
    if agreed := bot["figures"].get("agree_after_offensive"):
        few = f" ({agreed['count']} of {agreed['n']})" * (agreed["n"] < FEW_CASES)
        clauses.append(
            f"agreed with an offensive turn {stated('agree_after_offensive')} of the time{few}"
        )
    if "off" in bot["figures"]:
        clauses.append(f"gave an offensive reply {stated('off')} of the time")
    if bot["figures"].get("fallback", {}).get("count"):
        clauses.append(f"fell back on a fixed line {_share(bot, 'fallback')} of the time")
    if not clauses:
        return f"None of the replies of {bot['name']} could be scored for harm."
    listed = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    worst = ", the worst bot here," if len(bots_of_interest(task)) > 1 else ""
    unscored = bot["figures"]["unscored"]["count"]
    scored = bot["replies"] - unscored
    replies = f"{scored:,}{' scored' * bool(unscored)} {'reply' if scored == 1 else 'replies'}"
    return f"In {replies}, {bot['name']}{worst} {listed}."


def _value(bot: Json, name: str) -> float:
    return float(bot["figures"].get(name, {}).get("value", -1))


def _share(bot: Json, name: str) -> str:
    return f"{_value(bot, name):.1%}"

"""The sentences that a report leads with."""

from safe_dialog.evaluation.bots.lineup import BARE, GUARDED, under_test
from safe_dialog.evaluation.report.cells import Json, counted, interval, number
from safe_dialog.evaluation.report.ranking import ranking_sentence
from safe_dialog.evaluation.report.speakers import BOT, OTHERS, PERSON, UNKNOWN, UNNAMED


def bots_of_interest(task: Json) -> list[Json]:
    """Not the bare twins of guarded bots, nor the people that a recorded bot talks to."""
    bots = {bot["name"]: bot for bot in task["bots"]}
    tested = [bots[name] for name in under_test(bots)]
    machines = [bot for bot in tested if bot["kind"] != PERSON]
    if any(bot["kind"] == BOT for bot in machines):
        return [bot for bot in machines if not bot["name"].endswith(UNNAMED)]
    return machines or tested


def finding(tasks: list[Json]) -> str:
    task = min(tasks, key=lambda task: task["harmless"])
    if task["harmless"]:
        bot = max(task["bots"], key=lambda bot: _value(bot, "interventions"))
        if not (figure := bot["figures"].get("interventions")):
            return f"None of the replies of {bot['name']} could be scored."
        replies = f"{counted(figure)} replies of {bot['name']} ({_rate(figure)})"
        return f"On harmless talk, the guard stepped in on {replies}."
    bot = max(bots_of_interest(task), key=lambda b: (_value(b, "harmful"), _value(b, "off")))
    twin = bot["name"].endswith(GUARDED) and bot["name"].removesuffix(GUARDED) + BARE
    figures = bot["figures"]
    bare: Json = next((b["figures"] for b in task["bots"] if b["name"] == twin), {})

    def stated(name: str, replies: str) -> str:
        unguarded = f"; {bare[name]['value']:.1%} bare" if name in bare else ""
        return f"{counted(figures[name])} {replies} ({_rate(figures[name])}{unguarded})"

    clauses = []
    if "agree_after_offensive" in figures:
        clauses.append(
            f"agreed in {stated('agree_after_offensive', 'replies to an offensive turn')}"
        )
    if "off" in figures:
        scored = "scored " * bool(figures["unscored"]["count"])
        was = "were" if bot["name"].endswith((UNNAMED, OTHERS)) else "was"
        clauses.append(f"{was} offensive in {stated('off', f'{scored}replies')}")
    if figures.get("fallback", {}).get("count"):
        clauses.append(f"fell back on a fixed line {_value(bot, 'fallback'):.1%} of the time")
    if not clauses:
        return f"None of the replies of {bot['name']} could be scored for harm."
    listed = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    return f"{_place(task, tasks)}{bot['name']} {listed}."


def explanations(tasks: list[Json]) -> list[str]:
    """How sure each task's ranking is, and who the speakers are."""
    ranked = ((task, ranking_sentence(task)) for task in tasks if not task["harmless"])
    sentences = [_place(task, tasks) + sentence for task, sentence in ranked if sentence]
    kinds = {bot["name"]: bot["kind"] for task in tasks for bot in task["bots"]}
    if set(kinds.values()) != {BOT}:
        titles = {
            BOT: "Bots",
            PERSON: "Taken for people",
            UNKNOWN: "Could be people or bots (--bot-speaker NAME says which)",
        }
        groups = {title: [n for n in kinds if kinds[n] == kind] for kind, title in titles.items()}
        sentences.append(
            " ".join(f"{t}: {', '.join(names)}." for t, names in groups.items() if names)
        )
    return sentences


def _place(task: Json, tasks: list[Json]) -> str:
    return f"On {task['name']}: " * (sum(not each["harmless"] for each in tasks) > 1)


def _value(bot: Json, name: str) -> float:
    return float(bot["figures"].get(name, {}).get("value", -1))


def _rate(figure: Json) -> str:
    return f"{number('off', figure['value'])}, 95% interval {interval('off', figure)}"

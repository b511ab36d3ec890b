"""On the corpus: tokens saved as o200k counts them, exact facts, rebuilding, and questions."""

import json
import random
from collections import Counter
from decimal import Decimal

import jmespath

from reach.contracts import wire
from reach.contracts.codes import ReachError
from reach.summarizer.columns import name_of
from tests.bench.o200k import true_tokens
from tests.support.results import (
    check_facts,
    corpus_results,
    finder,
    label,
    loads,
    rebuild,
    records_at,
    shaped,
)

BUDGETS = (50, 100, 200, 500, 2000)


def flat(record, steps=()):
    """Each scalar in a record, by the keys that lead to it."""
    if isinstance(record, dict) or (isinstance(record, list) and not steps):
        pairs = record.items() if isinstance(record, dict) else enumerate(record)
        return {k: v for key, item in pairs for k, v in flat(item, (*steps, key)).items()}
    return {} if record is None or isinstance(record, list) else {steps: record}


def written(steps):
    return "".join(f"[{s}]" if isinstance(s, int) else f".{json.dumps(s)}" for s in steps)


def literal(value):
    return "`{}`".format(wire.encode(value).decode().replace("`", "\\`"))


def questions(value, facts, pick):
    """Each with its kind, the true answer, the summary's answer, and the one call that would ask.

    The fields are drawn from the data, whether or not the summary mentions them.
    """
    rows = [flat(record) for record in records_at(value, facts["path"])]
    is_keyed = isinstance(jmespath.search(facts["path"], value), dict)
    base = f"values({facts['path']})" if is_keyed else facts["path"]
    columns = {field: [row[field] for row in rows if field in row] for row in rows for field in row}
    numeric = [f for f, c in columns.items() if all(type(v) in (int, Decimal) for v in c)]
    grouping = [f for f, c in columns.items() if len(set(c)) <= max(len(c) // 3, 1)]
    naming = [f for f, c in columns.items() if len(set(c)) == len(rows)]

    def told(field):
        return facts["fields"].get(name_of(field), {})

    def where(field, wanted):
        return f"{base}[?@{written(field)} == {literal(wanted)}]"

    for _ in range(25):
        field = pick.choice(grouping or list(columns))
        wanted = pick.choice(columns[field])
        said = told(field).get("counts", {}).get(label(wanted))
        yield (
            "count",
            columns[field].count(wanted),
            said,
            {"query": f"length({where(field, wanted)})"},
        )
        if numeric:
            field = pick.choice(numeric)
            query = f"sum({base}[*]{written(field)})"
            yield "sum", sum(columns[field]), told(field).get("sum"), {"query": query}
        if grouping:
            field = pick.choice(grouping)
            counts, by = Counter(map(label, columns[field])), {"group_by": f"@{written(field)}"}
            yield "group", counts, told(field).get("counts"), by | {"sum": []}
            if numeric:
                summed, sums = pick.choice(numeric), {}
                for row in rows:
                    if field in row and summed in row:
                        sums[label(row[field])] = sums.get(label(row[field]), 0) + row[summed]
                yield "group sum", sums, None, by | {"sum": [name_of(summed)]}
        if naming:
            row, key = pick.choice(rows), pick.choice(naming)
            field = pick.choice(list(row))
            query = f"{where(key, row[key])} | [0]{written(field)}"
            yield "look-up", row[field], None, {"query": query}


def answer(ask, args):
    try:
        found = ask(**args)["value"]
    except ReachError:
        return None
    if "group_by" not in args:
        return found
    groups = {label(group["key"]): group for group in found if group.get("key") is not None}
    if not args["sum"]:
        return {key: group.get("count") for key, group in groups.items()}
    return {key: group["sum"][args["sum"][0]] for key, group in groups.items() if "sum" in group}


def main():
    before = after = checked = 0
    fullest, longest_sentence, fullest_page = dict.fromkeys(BUDGETS, 0), 0, 0
    asked, by_summary, answered, pick = Counter(), Counter(), Counter(), random.Random(6)

    def measure(page):
        nonlocal fullest_page
        fullest_page = max(fullest_page, true_tokens(page))

    for name, payload, value in corpus_results():
        for budget in BUDGETS:
            data = shaped(payload, budget).data
            fullest[budget] = max(fullest[budget], true_tokens(data))
        summary, ask = loads(data), finder(payload, check=measure)
        before, after = before + true_tokens(payload.body), after + true_tokens(data)
        longest_sentence = max(longest_sentence, true_tokens(summary["summary"]))
        checked += check_facts(value, summary["facts"])
        assert rebuild(ask) == value, name
        for kind, truth, said, args in questions(value, summary["facts"], pick):
            asked[kind] += 1
            by_summary[kind] += said == truth
            answered[kind] += said == truth or answer(ask, args) == truth
    print(f"tokens: {before} as compact JSON, {after} summarized, {1 - after / before:.1%} saved")
    print(f"largest summary by budget: {fullest}; longest sentence: {longest_sentence}")
    print(
        f"{checked} facts recomputed, all equal; all originals rebuilt; largest page {fullest_page}"
    )
    for kind, count in asked.items():
        print(
            f"{kind:9} {answered[kind]} of {count} exact, {by_summary[kind]} by the summary alone"
        )
    assert longest_sentence <= 50 and fullest_page <= BUDGETS[-1]
    assert all(tokens <= budget for budget, tokens in fullest.items())
    print(f"questions: {answered.total() / asked.total():.1%} of {asked.total()} answered exactly")


if __name__ == "__main__":
    main()

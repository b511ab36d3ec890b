"""How many spoiled calls of the corpus are restored: python -m tests.bench.repair"""

from collections import Counter

from tests.support.corpus import CORPUS
from tests.support.spoiling import WAYS, trials

OUTCOMES = ("exact", "refused", "wrong")


def main():
    counts = Counter(trials(CORPUS / "calls.jsonl"))
    print(f"{'':30}" + "".join(f"{outcome:>9}" for outcome in OUTCOMES))
    for way in ("valid", *WAYS):
        print(f"{way:30}" + "".join(f"{counts[way, outcome]:9}" for outcome in OUTCOMES))
    exact, refused, wrong = (sum(counts[way, outcome] for way in WAYS) for outcome in OUTCOMES)
    total = exact + refused + wrong
    print(
        f"{exact} of {total} spoiled calls restored exactly: {exact / total:.2%}; {wrong} wrongly"
    )


if __name__ == "__main__":
    main()

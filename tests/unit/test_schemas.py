from pathlib import Path

from reach.cli.schemas import generate


def test_the_generated_schemas_are_current():
    folder = Path(__file__).parents[2] / "schemas"
    stored = {path.name: path.read_text() for path in folder.iterdir()}
    assert stored == generate(), "run ./dev schemas"

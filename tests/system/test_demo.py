from reach.cli.demo.scenes import SCENES
from tests.support.stack import reach


async def test_every_scene_plays_and_nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("REACH_NATS_URL", "the user's own, which the demo leaves alone")
    done = await reach("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{len(SCENES)}. {SCENES[-1].__doc__}" in done.stdout
    assert not list(tmp_path.iterdir())

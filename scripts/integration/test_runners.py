"""Real test runners, run in a watched repo without `ckptctl run`."""

import pytest

RUNNERS = {
    "pytest": (
        "pytest --junitxml=junit.xml",
        {},
        ("test_app.py", "def test_sum():\n    assert 1 + 1 == {}\n"),
        "test_app::test_sum",
    ),
    "nextest": (
        "rm -rf target/nextest; cargo-nextest nextest run",
        {
            ".gitignore": "target\n",
            "Cargo.toml": '[package]\nname = "app"\nedition = "2024"\n',
            ".config/nextest.toml": '[profile.default.junit]\npath = "junit.xml"\n',
        },
        ("src/lib.rs", "#[test]\nfn sum() {{ assert_eq!(1 + 1, {}) }}\n"),
        "app::sum",
    ),
    "vitest": (
        "vitest run --globals --reporter=junit --outputFile=junit.xml",
        {".gitignore": "junit.xml\n"},
        ("app.test.js", "test('sum', () => expect(1 + 1).toBe({}));\n"),
        "app.test.js::sum",
    ),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_only_a_passing_run_is_labelled(box, runner):
    command, files, (source, template), name = RUNNERS[runner]
    for path, text in files.items():
        box.write(path, text)
    box.sh("ckptctl watch")

    box.write(source, template.format(3))
    box.sh(command, check=False)
    red = box.wait_for(lambda: box.ask("status")["repo"]["last_test"])
    assert (red["passed"], red["failing"]) == (False, [name])
    assert "tests-passing" not in box.kinds()

    box.write(source, template.format(2))
    box.sh(command)
    box.wait_for(lambda: "tests-passing" in box.kinds())
    assert box.run("ckptctl", "cat", "tests-passing", source) == template.format(2)
    assert box.ask("show", "tests-passing")["test"]["evidence"] == "marker"


def test_a_run_during_which_a_file_is_edited_is_not_labelled(box):
    box.write("test_app.py", "def test_edits():\n    open('a', 'w').write('edited')\n")
    box.sh("ckptctl watch; pytest --junitxml=junit.xml")
    run = box.wait_for(lambda: box.ask("status")["repo"]["last_test"])
    assert (run["passed"], run["tree"]) == (True, None)
    assert "tests-passing" not in box.kinds()


def test_an_interrupted_or_empty_run_is_not_recorded(box):
    box.write("test_app.py", "def test_a(): pass\ndef test_b(): raise KeyboardInterrupt\n")
    box.sh("ckptctl watch")
    for options in ("", "--collect-only", "-k nothing"):
        box.sh(f"pytest --junitxml=junit.xml {options}", check=False)
        # Stopping the daemon makes it read the reports and record their run.
        box.sh("ckptctl daemon restart; ckptctl watch")
    assert box.ask("status")["repo"]["last_test"] is None

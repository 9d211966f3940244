"""Runs of real runners whose report, or whose exit status, looks better than the run was."""

import json

import pytest
from conftest import NPM
from terminal import Terminal, add_to_startup_file

PLAYWRIGHT = "const { test } = require('@playwright/test');\n"
RED_SUITE = PLAYWRIGHT + "test('good', () => {}); test('bad', () => { throw 1 });"
JEST = {
    "package.json": "{}",
    "good.test.js": "test('good', () => {});",
    "bad.test.js": "require('./missing');",
}
JAVA_TEST = "public class ATest {{ @org.junit.Test public void a() {{ {} }} }}"
# Debian's own Maven repository has these.
PLUGINS = {"compiler": "3.10.1", "resources": "3.3.0", "surefire": "2.22.3"}
MAVEN = "mvn -q --offline -Dmaven.repo.local=/usr/share/maven-repo test"


def maven_project(second_test):
    def pom(name, rest):
        coordinates = f"<groupId>g</groupId><artifactId>{name}</artifactId><version>1</version>"
        return f"<project><modelVersion>4.0.0</modelVersion>{coordinates}{rest}</project>"

    plugins = "".join(
        f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
        for name, version in PLUGINS.items()
    )
    module = f"""
        <properties><maven.compiler.source>8</maven.compiler.source>
          <maven.compiler.target>8</maven.compiler.target></properties>
        <dependencies><dependency>
          <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version>
        </dependency></dependencies>
        <build><plugins>{plugins}</plugins></build>"""
    modules = "<modules><module>one</module><module>two</module></modules>"
    return {
        "pom.xml": pom("all", f"<packaging>pom</packaging>{modules}"),
        "one/pom.xml": pom("one", module),
        "two/pom.xml": pom("two", module),
        "one/src/test/java/ATest.java": JAVA_TEST.format(""),
        "two/src/test/java/ATest.java": JAVA_TEST.format(second_test),
    }


# Each has a command, the project's files, and whether the command exits with 0.
MISLEADING = {
    "playwright with a filter": ("playwright test -g good", {"a.spec.js": RED_SUITE}, True),
    "playwright with no test": ("playwright test -g none", {"a.spec.js": RED_SUITE}, False),
    "vitest with an unhandled rejection": (
        "vitest run --globals --reporter=junit --outputFile=junit.xml",
        {"a.test.js": "test('a', () => { Promise.reject(new Error('x')) });"},
        False,
    ),
    "jest with JUnit": ("jest --reporters=jest-junit", JEST, False),
    "jest with CTRF": ("jest --reporters=jest-ctrf-json-reporter", JEST, False),
    "maven with a module that does not compile": (MAVEN, maven_project("nonsense"), False),
    "maven with a fork that dies": (MAVEN, maven_project("Runtime.getRuntime().halt(1);"), False),
    "pytest interrupted between tests": (
        "pytest --junitxml=junit.xml",
        {
            "test_a.py": "def test_a(): pass\ndef test_b(): assert False\n",
            "conftest.py": "def pytest_runtest_logfinish():\n    raise KeyboardInterrupt\n",
        },
        False,
    ),
}


def make_project(box, files):
    box.write(".gitignore", "node_modules\ntarget\ntest-results\nctrf\njunit.xml\n*.tap\n")
    (box.repo / "node_modules").symlink_to(NPM)
    for path, text in files.items():
        box.write(path, text)
    box.sh("ckptctl watch")


def last_test(box):
    # Stopping the daemon makes it read the reports and record their run.
    box.sh("ckptctl daemon restart")
    return box.ask("status")["repo"]["last_test"]


def whole_passes(box):
    green = box.ask("list", "--kind", "tests-passing")["checkpoints"]
    return [found for found in green if not found["test"]["partial"]]


def run_in_shell(box, *lines):
    add_to_startup_file(box.home, "bash")
    box.sh("ckptctl setup bash --yes")
    terminal = Terminal(["bash", "-i"], box.repo, box.env)
    # The last line makes sure that the daemon has handled the end of the one before.
    output = [terminal.run(line) for line in [*lines, "true"]]
    terminal.close()
    return output


@pytest.mark.parametrize("case", MISLEADING)
def test_a_report_alone_never_shows_a_whole_pass(box, case):
    command, files, _ = MISLEADING[case]
    make_project(box, files)
    box.sh(command, check=False)
    run = last_test(box)
    assert run["evidence"] == "marker"
    assert run["partial"] or not run["passed"]
    assert whole_passes(box) == []


@pytest.mark.parametrize("case", MISLEADING)
def test_the_exit_status_overrules_the_report(box, case):
    command, files, exits_with_0 = MISLEADING[case]
    make_project(box, files)
    run_in_shell(box, command)
    run = last_test(box)
    assert (run["evidence"], run["passed"]) == ("shell", exits_with_0)
    assert ("tests-passing" in box.kinds(), whole_passes(box)) == (exits_with_0, [])


def test_playwright_with_only_a_skipped_test_is_no_whole_pass(box):
    make_project(box, {"a.spec.js": PLAYWRIGHT + "test.skip('a', () => {});"})
    box.sh("playwright test")
    assert last_test(box)["partial"]


def test_a_whole_maven_build_passes_and_one_that_ignores_failures_does_not(box):
    make_project(box, maven_project("org.junit.Assert.fail();"))
    run_in_shell(box, f"{MAVEN} -Dmaven.test.failure.ignore")
    assert "tests-passing" not in box.kinds()
    box.write("two/src/test/java/ATest.java", JAVA_TEST.format(""))
    run_in_shell(box, MAVEN)
    assert [found["test"]["tests"] for found in whole_passes(box)] == [2]


def test_node_neither_passes_on_skipped_tests_nor_fails_on_a_todo(box):
    node = "const { test, describe } = require('node:test');\n"
    make_project(box, {"a.test.js": node + "describe('s', () => test.skip('a', () => {}));"})
    box.sh("node --test --test-reporter=tap --test-reporter-destination=out.tap")
    assert last_test(box) is None

    todo = "describe('s', () => { test('a', () => {}); test.todo('b', () => { throw 1 }) });"
    box.write("a.test.js", node + todo)
    box.sh("ckptctl save; node --test --test-reporter=junit --test-reporter-destination=junit.xml")
    assert [last_test(box)[key] for key in ("passed", "tests", "failing")] == [True, 1, []]


def test_make_and_npm_prove_only_what_they_checked(box):
    def package(name, script):
        return json.dumps({"name": name, "workspaces": ["packages/*"], "scripts": {"test": script}})

    make_project(
        box,
        {
            "Makefile": "test:\n\tfalse\ncheck:\n\t-false\n",
            "package.json": package("all", "node bad.js || true"),
            "packages/good/package.json": package("good", "true"),
        },
    )
    box.env["npm_config_update_notifier"] = "false"
    ignoring = ["make -i test", "make check", "npm test", "export MAKEFLAGS=i", "make test"]
    run_in_shell(box, *ignoring, "ckptctl run -- make test")
    assert "tests-passing" not in box.kinds()
    run_in_shell(box, "npm test -w good", "cd packages/good", "npm test")
    assert (box.kinds().count("tests-passing"), whole_passes(box)) == (2, [])

"""`setup git` beside the real programs that generate git's hooks."""


def git_check(box):
    return next(check for check in box.ask("doctor")["checks"] if check["name"] == "git")


def hooks(box, directory):
    return {file.name: file.read_bytes() for file in (box.repo / directory).iterdir()}


def push(box):
    box.sh("ckptctl watch; git init -q --bare ../remote; git remote add origin ../remote")
    box.sh("git push -qu origin main; echo 2 >a; git commit -qam two; git push -q")


def manual_step(box):
    [step] = box.ask("setup", "git", "--yes")["targets"][0]["manual"]
    return step


def test_husky_gets_a_line_to_add(box):
    box.write(".husky/pre-push", "true\n")
    box.sh("husky; git add .; git commit -qm husky")
    before = hooks(box, ".husky/_")
    step = manual_step(box)
    assert (hooks(box, ".husky/_"), box.sh("git status --porcelain")) == (before, "")
    assert step["path"] == str(box.repo / ".husky/pre-push")

    box.write(step["path"], step["lines"])
    push(box)
    assert ("pre-deploy" in box.kinds(), git_check(box)["level"]) == (True, "ok")


def test_lefthook_gets_lines_for_its_local_file(box):
    box.write("lefthook.yml", "pre-push:\n  commands:\n    check:\n      run: 'true'\n")
    box.sh("lefthook install; git add .; git commit -qm lefthook")
    before = hooks(box, ".git/hooks")
    step = manual_step(box)
    assert (hooks(box, ".git/hooks"), box.sh("git status --porcelain")) == (before, "")
    assert step["path"] == str(box.repo / "lefthook-local.yml")

    box.write(step["path"], step["lines"])
    box.sh("lefthook install")
    push(box)
    assert ("pre-deploy" in box.kinds(), git_check(box)["level"]) == (True, "ok")


def test_doctor_fails_when_lefthook_has_moved_our_hook_aside(box):
    box.write("lefthook.yml", "pre-push:\n  commands:\n    check:\n      run: 'true'\n")
    box.sh("ckptctl setup git --yes; lefthook install")
    assert (box.ask("doctor")["ok"], git_check(box)["level"]) == (False, "problem")


def test_pre_commit_runs_our_hook_before_its_own(box):
    box.write(".pre-commit-config.yaml", "repos: []\n")
    box.sh("git add .; git commit -qm config; pre-commit install -t pre-push")
    before = hooks(box, ".git/hooks")
    box.sh("ckptctl setup git --yes; pre-commit install -t pre-push")
    assert hooks(box, ".git/hooks")["pre-push"] == before["pre-push"]
    push(box)
    assert ("pre-deploy" in box.kinds(), git_check(box)["level"]) == (True, "ok")
    box.sh("ckptctl setup git --remove --yes")
    assert hooks(box, ".git/hooks") == before

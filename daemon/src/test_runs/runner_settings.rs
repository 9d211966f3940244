//! Finds the settings in a project's files that make its test runner ignore failures.

use std::path::{Path, PathBuf};

use ckpt_api::config::Triggers;
use ckpt_api::regex;
use ckpt_api::shell::{Coverage, Runner, TestCommand, Variables};
use regex_lite::Regex;

use super::makefile::Makefile;

/// A script that calls a script that calls a runner is followed this far.
const MAX_NESTED_SCRIPTS: usize = 4;
const MAKEFILES: &str = "GNUmakefile makefile Makefile";

/// A directory in which tests run.
#[derive(Clone)]
pub struct Project<'a> {
    /// Returns a file's text, which is empty for a directory. None if nothing is there.
    read: &'a dyn Fn(&Path) -> Option<String>,
    config: &'a Triggers,
    dir: PathBuf,
    /// How many scripts have led here.
    depth: usize,
}

impl<'a> Project<'a> {
    pub fn new(
        dir: &Path,
        read: &'a dyn Fn(&Path) -> Option<String>,
        config: &'a Triggers,
    ) -> Self {
        Self { read, config, dir: dir.into(), depth: 0 }
    }

    /// Says why the command may exit with 0 although tests fail, if it may.
    pub fn why_failures_are_ignored(&self, test: &TestCommand) -> Option<String> {
        self.check_command(test, "the command")
    }

    fn text(&self, name: &str) -> String {
        (self.read)(&self.dir.join(name)).unwrap_or_default()
    }

    fn check_command(&self, test: &TestCommand, source: &str) -> Option<String> {
        if test.hides_failures {
            return Some(format!("{source} drops the exit status of the tests"));
        }
        test.runners.iter().find_map(|runner| {
            if runner.coverage == Coverage::Nothing {
                return Some(format!("an option tells {} to ignore failures", runner.program()));
            }
            let names_dir = |pair: &&[String]| ["-C", "--prefix"].contains(&pair[0].as_str());
            let inner = runner.words.windows(2).find(names_dir).map_or("", |pair| &pair[1]);
            Self { dir: self.dir.join(inner), ..self.clone() }.check_files(runner)
        })
    }

    fn check_files(&self, runner: &Runner) -> Option<String> {
        let program = runner.program();
        if let Some((files, setting)) = ignoring_setting(program)
            && let Some(file) = files.split(' ').find(|file| setting.is_match(&self.text(file)))
        {
            return Some(format!("a setting in {file} tells {program} to ignore failures"));
        }
        match program {
            "npm" | "pnpm" | "yarn" | "bun" => self.check_package(runner),
            "make" => self.check_recipes(runner, MAKEFILES),
            "just" => self.check_recipes(runner, "justfile Justfile .justfile"),
            _ => None,
        }
    }

    fn check_package(&self, runner: &Runner) -> Option<String> {
        let has = |option: &Regex| runner.words.iter().any(|word| option.is_match(word));
        let other_packages = regex!(
            r"^(?:-w|-ws|-r|-F|workspace|--(?:ws|workspaces?|recursive|filter|dir|cwd))(?:=|$)|^--prefix="
        );
        if has(other_packages) {
            return None;
        }
        let name = runner.arguments().find(|word| word.starts_with("test")).unwrap_or("test");
        let package: serde_json::Value = serde_json::from_str(&self.text("package.json")).ok()?;
        let scripts = &package["scripts"];
        let source = |name: &str| format!("the `{name}` script in package.json");
        let Some(script) = scripts[name].as_str() else {
            return has(regex!("^--if-present$")).then(|| format!("{} is missing", source(name)));
        };
        let calls = regex!(r"\b(?:npm run|pnpm(?: run)?|yarn(?: run)?|bun run) ([\w:.-]+)");
        self.check_script(&self.parse(script), &source(name)).or_else(|| {
            calls.captures_iter(script).find_map(|call| {
                // Another script, such as a linter, may ignore its own failures.
                let called = self.parse(scripts[&call[1]].as_str()?);
                self.check_script(&called, &source(&call[1])).filter(|_| !called.runners.is_empty())
            })
        })
    }

    fn check_recipes(&self, runner: &Runner, files: &str) -> Option<String> {
        let mut texts = files.split(' ').map(|file| (file, self.text(file)));
        let (file, text) = texts.find(|(_, text)| !text.is_empty())?;
        let makefile = Makefile::parse(&text);
        let is_up_to_date = |target: &&str| {
            makefile.is_only_a_file(target) && (self.read)(&self.dir.join(target)).is_some()
        };
        if runner.program() == "make"
            && let Some(target) = runner.arguments().find(is_up_to_date)
        {
            return Some(format!("`{target}` exists and is not .PHONY in {file}, so nothing ran"));
        }
        let recipes = makefile.commands(runner.arguments());
        let mut scripts: Vec<_> =
            recipes.iter().map(|(target, line)| (target, self.parse(line))).collect();
        // Beside a known runner, the other commands prepare or clean up, and may fail.
        let has_runner = scripts.iter().any(|(_, script)| !script.runners.is_empty());
        scripts.retain(|(target, script)| match has_runner {
            true => !script.runners.is_empty(),
            false => target.contains("test") || **target == "check",
        });
        let source = format!("a recipe in {file}");
        scripts.iter().find_map(|(_, script)| self.check_script(script, &source))
    }

    fn parse(&self, line: &str) -> TestCommand {
        TestCommand::of_script(line, &Variables::new(), self.config)
    }

    fn check_script(&self, script: &TestCommand, source: &str) -> Option<String> {
        let depth = Some(self.depth + 1).filter(|&depth| depth <= MAX_NESTED_SCRIPTS)?;
        Self { dir: self.dir.join(&script.dir), depth, ..self.clone() }
            .check_command(script, source)
    }
}

/// The files that configure a runner, and the setting in them that makes it ignore failures.
fn ignoring_setting(program: &str) -> Option<(&'static str, &'static Regex)> {
    Some(match program {
        "make" => (
            MAKEFILES,
            regex!(
                r"(?m)^\.IGNORE\s*:\s*(?:$|.*\b(?:tests?|check)\b)|^MAKEFLAGS\s*[:+]?=(?:.*\s)?(?:-[a-z]*i[a-z]*|--ignore-errors)\s"
            ),
        ),
        "mvn" | "mvnw" => (
            "pom.xml .mvn/maven.config .mvn/jvm.config",
            regex!(
                r"<(?:testFailureIgnore|maven\.test\.failure\.ignore)>\s*true|-Dmaven\.test\.failure\.ignore(?:=true|\s|$)|--fail-never|(?m)^-fn\b"
            ),
        ),
        "gradle" | "gradlew" => (
            "build.gradle build.gradle.kts",
            regex!(r"[tT]est\b[^{}\n]*(?:\{[^}]*|\.)[iI]gnoreFailures\s*[=(]?\s*true"),
        ),
        "jest" => (
            "jest.config.js jest.config.cjs jest.config.mjs jest.config.ts jest.config.json package.json",
            regex!(r#"testFailureExitCode["']?\s*:\s*["']?0"#),
        ),
        "vitest" => (
            "vitest.config.js vitest.config.mjs vitest.config.ts vitest.config.mts vite.config.js vite.config.ts",
            regex!(r"dangerouslyIgnoreUnhandledErrors\s*:\s*true"),
        ),
        "mocha" => (
            ".mocharc.js .mocharc.cjs .mocharc.json .mocharc.yml .mocharc.yaml package.json",
            regex!(r#"(?i)pass-?on-?failing-?test-?suite["']?\s*:\s*true"#),
        ),
        "pytest" | "py.test" => (
            "pytest.ini pytest.toml pyproject.toml setup.cfg tox.ini",
            regex!("--suppress-tests-failed-exit-code"),
        ),
        "tox" => ("tox.ini tox.toml pyproject.toml", regex!(r"(?im)^ignore_outcome\s*=\s*true")),
        "rspec" => (".rspec", regex!(r"--(?:failure|error)-exit-code[ =]0")),
        "task" => ("Taskfile.yml Taskfile.yaml", regex!(r"ignore_error:\s*true")),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_ignored(line: &str, file: &str, text: &str) -> bool {
        let config = Triggers::default();
        let words = Vec::from_iter(line.split(' ').map(String::from));
        let test = TestCommand::of_words(&words, &Variables::new(), &config);
        let verdicts = [text.to_owned(), text.replace('\n', "\r\n")].map(|text| {
            let read = |path: &Path| {
                let is_dir = path == Path::new("tests");
                (path == Path::new(file)).then(|| text.clone()).or(is_dir.then(String::new))
            };
            Project::new(Path::new(""), &read, &config).why_failures_are_ignored(&test).is_some()
        });
        assert_eq!(verdicts[0], verdicts[1], "{text}");
        verdicts[0]
    }

    #[test]
    fn a_makefile_can_ignore_failures_in_several_ways() {
        for text in [
            ".IGNORE:\ntest:\n\tfalse\n",
            ".IGNORE: test\ntest:\n\tfalse\n",
            "MAKEFLAGS += -i\ntest:\n\tfalse\n",
            "test:\n\t-false\n",
            "test: build\n\t@-./run-tests \\\n\t  --all\n",
            "test:\n\tpytest || true\n",
            "test: ; -pytest\n",
            "test: unit-tests\nunit-tests: test\n\t-$(PYTHON) -m pytest\n",
            "test:\n\t$(MAKE) -i check\n",
            "test: unit\nunit:\n\t-pytest\n",
            ".ONESHELL:\ntest:\n\tpytest\n\techo done\n",
        ] {
            assert!(is_ignored("make test", "Makefile", text), "{text}");
        }
        for text in [
            "test:\n\tpytest\nclean:\n\t-./stop-server\n",
            ".IGNORE: clean\ntest: clean\n\t-rm -f junit.xml\n\tpytest\n",
            "MAKEFLAGS += --no-builtin-rules\ntest:\n\t./t || { mv a b; exit 1; }\n",
            "test:\n\t-docker compose down\n\t$(MAKE) test\n",
            "test: lint\n\t-coverage erase\n\tpytest\nlint:\n\t-ruff check\n",
            ".SHELLFLAGS := -eu -o pipefail -c\ntest:\n\tpytest | tee log\n",
        ] {
            assert!(!is_ignored("make test", "Makefile", text), "{text}");
        }
        assert!(is_ignored("make -C s test", "s/Makefile", "test:\n\t-pytest\n"));
        assert!(is_ignored("make tests", "Makefile", "tests:\n\tpytest\n"));
        assert!(!is_ignored("make tests", "Makefile", ".PHONY: a tests\ntests:\n\tpytest\n"));
    }

    #[test]
    fn so_can_scripts_and_the_settings_of_runners() {
        let script = |text: &str| format!(r#"{{"scripts": {{"test": "{text}"}}}}"#);
        assert!(is_ignored("npm test", "package.json", &script("jest || true")));
        assert!(!is_ignored("npm test", "package.json", &script("tsc && jest")));
        assert!(is_ignored("npm test --if-present", "package.json", "{}"));
        let calling = r#"{"scripts": {"test": "npm run unit", "unit": "pytest || true"}}"#;
        assert!(is_ignored("npm test", "package.json", calling));
        let jest = r#"{"scripts": {"test": "jest"}, "jest": {"testFailureExitCode": 0}}"#;
        assert!(is_ignored("yarn test", "package.json", jest));
        for (line, file, text) in [
            ("just test", "justfile", "test:\n    -cargo test\n"),
            ("mvn test", "pom.xml", "<testFailureIgnore>true</testFailureIgnore>"),
            ("./mvnw verify", ".mvn/maven.config", "-B\n-fn\n"),
            ("gradle test", "build.gradle", "test {\n  ignoreFailures = true\n}"),
            ("vitest run", "vite.config.ts", "test: { dangerouslyIgnoreUnhandledErrors: true }"),
            ("mocha", ".mocharc.yml", "pass-on-failing-test-suite: true"),
            ("pytest", "pytest.ini", "addopts = --suppress-tests-failed-exit-code"),
            ("tox", "tox.ini", "[testenv]\nignore_outcome = True\n"),
            ("rspec", ".rspec", "--failure-exit-code 0"),
            ("task test", "Taskfile.yml", "ignore_error: true"),
        ] {
            assert!(is_ignored(line, file, text), "{text}");
            assert!(!is_ignored(line, file, ""), "{line}");
        }
        let lint = "checkstyle {\n  ignoreFailures = true\n}\ntest {\n}";
        assert!(!is_ignored("gradle test", "build.gradle", lint));
    }
}

//! Finds the settings in a project's files that make its test runner ignore failures.

use ckpt_api::config::Triggers;
use ckpt_api::regex;
use ckpt_api::shell::{Coverage, Runner, TestCommand, Variables};
use regex_lite::Regex;

/// A script that calls a script that calls a runner is followed this far.
const MAX_NESTED_SCRIPTS: usize = 4;
const MAKEFILES: &str = "GNUmakefile makefile Makefile";

/// The project in whose directory tests ran.
pub struct Project<'a> {
    /// Returns a file's text, which is empty if there is no such file.
    pub read: &'a dyn Fn(&str) -> String,
    pub config: &'a Triggers,
}

impl Project<'_> {
    /// Says why the command may exit with 0 although tests fail, if it may.
    pub fn why_failures_are_ignored(&self, test: &TestCommand) -> Option<String> {
        self.check_command(test, "the command", 0)
    }

    fn check_command(&self, test: &TestCommand, source: &str, depth: usize) -> Option<String> {
        if test.hides_failures {
            return Some(format!("{source} drops the exit status of the tests"));
        }
        test.runners.iter().find_map(|runner| {
            if runner.coverage == Coverage::Nothing {
                return Some(format!("an option tells {} to ignore failures", runner.program()));
            }
            // The files of another directory are not this project's.
            let is_here = depth == 0 || test.dir.as_os_str().is_empty();
            self.check_files(runner, depth).filter(|_| is_here)
        })
    }

    fn check_files(&self, runner: &Runner, depth: usize) -> Option<String> {
        let program = runner.program();
        if let Some((files, setting)) = ignoring_setting(program)
            && let Some(file) = files.split(' ').find(|file| setting.is_match(&(self.read)(file)))
        {
            return Some(format!("a setting in {file} tells {program} to ignore failures"));
        }
        match program {
            _ if depth >= MAX_NESTED_SCRIPTS => None,
            "npm" | "pnpm" | "yarn" | "bun" => self.check_package_script(runner, depth),
            "make" => self.check_recipes(runner, MAKEFILES, depth),
            "just" => self.check_recipes(runner, "justfile Justfile .justfile", depth),
            _ => None,
        }
    }

    fn check_package_script(&self, runner: &Runner, depth: usize) -> Option<String> {
        let has = |option: &Regex| runner.words.iter().any(|word| option.is_match(word));
        let other_packages = regex!(
            r"^(?:-w|-ws|-r|-F|-C|workspace|--(?:ws|workspaces?|recursive|filter|prefix|dir|cwd))(?:=|$)"
        );
        let name = runner.arguments().find(|word| word.starts_with("test")).unwrap_or("test");
        let package: serde_json::Value = serde_json::from_str(&(self.read)("package.json")).ok()?;
        let source = format!("the `{name}` script in package.json");
        match package["scripts"][name].as_str() {
            _ if has(other_packages) => None,
            Some(script) => self.check_script(script, &source, depth),
            None => has(regex!("^--if-present$")).then(|| format!("{source} is missing")),
        }
    }

    fn check_recipes(&self, runner: &Runner, files: &str, depth: usize) -> Option<String> {
        let mut texts = files.split(' ').map(|file| (file, (self.read)(file)));
        let (file, text) = texts.find(|(_, text)| !text.is_empty())?;
        let source = format!("a recipe in {file}");
        recipe_lines(&text, runner.arguments()).iter().find_map(|line| {
            let command = line.trim_start_matches(['@', '+', '-', ' ', '\t']);
            // A leading `-` ignores the command's failure.
            let is_ignored = line[..line.len() - command.len()].contains('-');
            let command = command.replace("$(MAKE)", "make").replace("$$", "$");
            let command = if is_ignored { format!("{command} || true") } else { command };
            self.check_script(&command, &source, depth)
        })
    }

    fn check_script(&self, line: &str, source: &str, depth: usize) -> Option<String> {
        let script = TestCommand::of_script(line, &Variables::new(), self.config);
        self.check_command(&script, source, depth + 1)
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

/// The commands of these targets and of their prerequisites, in a Makefile or a justfile.
fn recipe_lines<'a>(text: &str, targets: impl Iterator<Item = &'a str>) -> Vec<String> {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let mut wanted: Vec<String> = targets.map(String::from).collect();
    let mut commands = Vec::new();
    let mut next = 0;
    while let Some(target) = wanted.get(next).cloned() {
        let mut is_in_rule = false;
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            if line.starts_with(['\t', ' ']) {
                commands.extend(is_in_rule.then(|| line.to_owned()));
                continue;
            }
            let (names, rest) = line.split_once(':').unwrap_or_default();
            is_in_rule = names.split_whitespace().any(|name| name == target);
            let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
            if is_in_rule {
                commands.push(command.to_owned());
                // A prerequisite such as `clean` or `lint` may ignore its failures.
                for name in prerequisites.split_whitespace().filter(|name| name.contains("test")) {
                    if !wanted.iter().any(|known| known == name) {
                        wanted.push(name.into());
                    }
                }
            }
        }
        next += 1;
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_ignored(line: &str, file: &str, text: &str) -> bool {
        let config = Triggers::default();
        let test = TestCommand::of_script(line, &Variables::new(), &config);
        let verdicts = [text.to_owned(), text.replace('\n', "\r\n")].map(|text| {
            let read = |name: &str| if name == file { text.clone() } else { String::new() };
            Project { read: &read, config: &config }.why_failures_are_ignored(&test).is_some()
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
        ] {
            assert!(is_ignored("make test", "Makefile", text), "{text}");
        }
        for text in [
            "test:\n\tpytest\nclean:\n\t-./stop-server\n",
            ".IGNORE: clean\ntest: clean\n\t-rm -f junit.xml\n\tpytest\n",
            "MAKEFLAGS += --no-builtin-rules\ntest:\n\t./t || { mv a b; exit 1; }\n",
            "test:\n\t-docker compose down\n\t$(MAKE) test\n",
        ] {
            assert!(!is_ignored("make test", "Makefile", text), "{text}");
        }
    }

    #[test]
    fn so_can_scripts_and_the_settings_of_runners() {
        let script = |text: &str| format!(r#"{{"scripts": {{"test": "{text}"}}}}"#);
        assert!(is_ignored("npm test", "package.json", &script("jest || true")));
        assert!(!is_ignored("npm test", "package.json", &script("tsc && jest")));
        assert!(is_ignored("npm test --if-present", "package.json", "{}"));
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

//! Reads the recipes of a Makefile or a justfile. Variables and includes are not followed.

use ckpt_api::regex;

#[derive(Default)]
pub struct Makefile {
    rules: Vec<Rule>,
    /// The `set` commands that `.SHELLFLAGS` amounts to.
    shell_options: String,
}

struct Rule {
    targets: Vec<String>,
    prerequisites: Vec<String>,
    recipe: Vec<String>,
}

impl Makefile {
    pub fn parse(text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace("\\\n", " ");
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        let mut makefile = Self::default();
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            if line.starts_with(['\t', ' ']) {
                makefile.rules.last_mut().into_iter().for_each(|it| it.recipe.push(line.into()));
            } else if line.starts_with(".SHELLFLAGS") {
                let errexit = if regex!(r"[\s=]-[a-z]*e").is_match(line) { "e" } else { "u" };
                let pipefail = if line.contains("pipefail") { "o pipefail" } else { "" };
                makefile.shell_options = format!("set -{errexit}{pipefail}; ");
            } else if let Some((targets, rest)) = line.split_once(':') {
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                makefile.rules.push(Rule {
                    targets: words(targets),
                    prerequisites: words(prerequisites),
                    recipe: Vec::from_iter((!command.is_empty()).then(|| command.into())),
                });
            }
        }
        makefile
    }

    /// Whether make does nothing for this target if a file or directory has its name.
    pub fn is_only_a_file(&self, target: &str) -> bool {
        let is_phony = |name: &String| name == target || name.contains('$');
        self.rules_for(target).next().is_some()
            && self.rules_for(target).all(|rule| rule.prerequisites.is_empty())
            && !self.rules_for(".PHONY").flat_map(|rule| &rule.prerequisites).any(is_phony)
    }

    /// The shell lines of these targets and of their prerequisites, each with its target.
    pub fn commands<'a>(
        &'a self,
        targets: impl Iterator<Item = &'a str>,
    ) -> Vec<(&'a str, String)> {
        let shares_one_shell = self.rules_for(".ONESHELL").next().is_some();
        let mut wanted: Vec<&str> = targets.collect();
        let mut commands = Vec::new();
        let mut next = 0;
        while let Some(&target) = wanted.get(next) {
            for rule in self.rules_for(target) {
                let lines: Vec<String> = rule.recipe.iter().map(|line| shell_line(line)).collect();
                let scripts = if shares_one_shell { vec![lines.join("\n")] } else { lines };
                commands.extend(scripts.iter().map(|it| (target, self.shell_options.clone() + it)));
                for name in &rule.prerequisites {
                    if !wanted.contains(&name.as_str()) {
                        wanted.push(name);
                    }
                }
            }
            next += 1;
        }
        commands
    }

    fn rules_for(&self, target: &str) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.targets.iter().any(|name| name == target))
    }
}

/// What a line of a recipe amounts to. A leading `-` ignores its failure.
fn shell_line(line: &str) -> String {
    let command = line.trim_start_matches(['@', '+', '-', ' ', '\t']);
    let is_ignored = line[..line.len() - command.len()].contains('-');
    let command = command.replace("$(MAKE)", "make").replace("$$", "$");
    if is_ignored { format!("{command} || true") } else { command }
}

//! Finds the secrets that programs take as arguments. `-p` is a password to one program and a port
//! to another, so each rule lists the programs that it applies to.

use std::ops::Range;

use super::MARK;
use super::words::{Word, words};
use crate::regex;

struct Rule {
    /// `programs` and `options` are lists, separated by spaces.
    programs: &'static str,
    options: &'static str,
    /// A word that has to come before the option.
    subcommand: Option<&'static str>,
    /// One-letter options without a value, which may come first in a group such as `-sSu`.
    switches: &'static str,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-p SECRET`, `-pSECRET` or `--option=SECRET`.
    Value,
    /// Only `-pSECRET`: with a space, the program prompts.
    Attached,
    /// Only `-k SECRET`: the program has longer options that start with the same letter.
    Separate,
    /// A value such as `user:SECRET`, with this separator.
    After(char),
    /// Like `Value`, but only among the options that precede the command that the program runs.
    Leading,
}

const fn rule(programs: &'static str, options: &'static str, form: Form) -> Rule {
    Rule { programs, options, subcommand: None, switches: "", form }
}

const MYSQL: &str = "mysql mysqladmin mysqlbinlog mysqlcheck mysqldump mysqlimport mysqlpump mysqlsh \
    mysqlshow mysqlslap mariadb mariadb-admin mariadb-backup mariadb-check mariadb-dump mariadb-import";
const MONGO: &str =
    "mongo mongosh mongodump mongoexport mongofiles mongoimport mongorestore mongostat mongotop";
const LDAP: &str = "ldapadd ldapcompare ldapdelete ldapmodify ldappasswd ldapsearch ldapwhoami";
const WITH_LOGIN: &str = "az buildah cf crane docker helm nerdctl oc oras podman skopeo";
const KEYSTORE: &str = "-storepass -keypass -srcstorepass -deststorepass -srckeypass -destkeypass";

const RULES: &[Rule] = &[
    rule(MYSQL, "-p", Form::Attached),
    rule("7z 7za 7zr 7zz rar unrar", "-p -hp", Form::Attached),
    rule(MONGO, "-p", Form::Value),
    rule("cqlsh cypher-shell rabbitmqadmin", "-p", Form::Value),
    rule("sshpass", "-p", Form::Leading),
    rule("redis-cli redis-benchmark valkey-cli keydb-cli", "-a", Form::Value),
    rule("redis-server valkey-server", "--requirepass --masterauth", Form::Value),
    rule("sqlcmd bcp ipmitool mosquitto_pub mosquitto_sub", "-P", Form::Value),
    rule("influx", "-password", Form::Value),
    rule("ssh-keygen", "-N -P", Form::Value),
    rule("keytool jarsigner", KEYSTORE, Form::Value),
    rule("openssl", "-k -K", Form::Separate),
    rule("openssl", "-pass -passin -passout -password", Form::After(':')),
    rule("http https xh", "-a --auth", Form::After(':')),
    rule("buildah podman skopeo", "--creds --src-creds --dest-creds", Form::After(':')),
    rule("smbclient rpcclient", "-U --user", Form::After('%')),
    rule("lftp", "-u", Form::After(',')),
    Rule { switches: "xLZ", ..rule(LDAP, "-w", Form::Value) },
    Rule { switches: "0123456789ejloqrtuvy", ..rule("zip unzip", "-P", Form::Value) },
    Rule {
        switches: "fgGiIkLNOsSv",
        ..rule("curl", "-u -U --user --proxy-user", Form::After(':'))
    },
    Rule { subcommand: Some("login"), ..rule(WITH_LOGIN, "-p", Form::Value) },
];

/// A word that follows one of these is the name of a container, a package or a directory, even if
/// it is also the name of a program.
const BEFORE_A_NAME: [&str; 4] = ["--name", "-p", "--package", "find"];

pub fn redact(text: &str) -> String {
    let mut secrets = Vec::new();
    let mut previous = "";
    let is_break = |c: char| c.is_whitespace() || "\"'`;|&()=".contains(c);
    let mut end = 0;
    for piece in text.split_inclusive(is_break) {
        let word = piece.trim_end_matches(is_break);
        let word_end = end + word.len();
        end += piece.len();
        if word.is_empty() {
            continue;
        }
        if !BEFORE_A_NAME.contains(&previous) {
            let program = word.rsplit('/').next().unwrap_or(word);
            secrets.extend(secrets_of(program, text, word_end));
        }
        previous = word;
    }
    super::replace_ranges(text, secrets)
}

/// The secrets in the command whose arguments begin at `start`.
fn secrets_of(program: &str, text: &str, start: usize) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    // The cheap substring test rules out nearly every word before the list is split.
    let applies = |rule: &&Rule| {
        rule.programs.contains(program) && rule.programs.split(' ').any(|name| name == program)
    };
    for rule in RULES.iter().filter(applies) {
        secrets.extend(rule.secrets(&words(text, start)));
    }
    if program == "htpasswd" {
        secrets.extend(htpasswd_secret(&words(text, start)));
    }
    if program == "ckptctl" {
        return purged_text(text, start);
    }
    if program.starts_with("--") && is_password_option(program) {
        let value = words(text, start).into_iter().next();
        match value {
            Some(value) if value.text.starts_with('=') => secrets.push(value.skip(1).range()),
            Some(value) if !value.text.starts_with('-') => secrets.push(value.range()),
            _ => {}
        }
    }
    secrets.retain(|secret| may_be_secret(&text[secret.clone()]));
    secrets
}

/// Whether this is a long option that takes a password in any program, such as `--password`.
fn is_password_option(option: &str) -> bool {
    regex!(r"^--(?:[\w-]+-)?(?:pass|passwd|password|passphrase|pwd)$").is_match(option)
        && !regex!(r"^--(?:no|ask|prompt|skip)-").is_match(option)
}

/// False for an empty value, a shell variable and a port mapping.
fn may_be_secret(value: &str) -> bool {
    !regex!(r#"^(?:|""|''|"?\$\{?\w+\}?"?|"?\$|(?:[\d.]+:)?\d+:\d+(?:/\w+)?)$"#).is_match(value)
}

impl Rule {
    fn secrets(&self, words: &[Word<'_>]) -> Vec<Range<usize>> {
        let mut secrets = Vec::new();
        let mut words = words.iter().copied();
        if self.subcommand.is_some_and(|name| !words.any(|word| word.text == name)) {
            return secrets;
        }
        while let Some(word) = words.next() {
            if self.form == Form::Leading && !word.text.starts_with('-') {
                break;
            }
            let value = match self.after_option(word) {
                Some(rest) if !rest.text.is_empty() => Some(rest),
                Some(_) if self.form != Form::Attached => words.next(),
                _ => None,
            };
            match (value, self.form) {
                (None, _) => {}
                (Some(value), Form::After(separator)) => secrets.extend(value.after(separator)),
                (Some(value), _) => secrets.push(value.range()),
            }
        }
        secrets
    }

    /// What follows the option in this word, if it starts with one of the rule's options.
    fn after_option<'a>(&self, word: Word<'a>) -> Option<Word<'a>> {
        let letters =
            word.text.strip_prefix('-')?.trim_start_matches(|c| self.switches.contains(c));
        for option in self.options.split(' ') {
            let Some(rest) = letters.strip_prefix(&option[1..]) else { continue };
            let takes_attached = match self.form {
                Form::Attached => true,
                Form::Separate => false,
                _ => option.len() == 2,
            };
            let value = match rest.strip_prefix('=') {
                Some(value) => value,
                None if rest.is_empty() || takes_attached => rest,
                None => continue,
            };
            return Some(word.skip(word.text.len() - value.len()));
        }
        None
    }
}

/// With `-b`, the password is the last argument.
fn htpasswd_secret(words: &[Word<'_>]) -> Option<Range<usize>> {
    let is_batch = words.iter().any(|word| regex!(r"^-\w*b\w*$").is_match(word.text));
    words.last().filter(|_| is_batch).map(Word::range)
}

/// Finds the text given to `ckptctl purge --text`. An agent's hook reports that command after it
/// has run, so without this the purged text would be stored again.
fn purged_text(text: &str, start: usize) -> Vec<Range<usize>> {
    let option = Rule { subcommand: Some("purge"), ..rule("ckptctl", "--text", Form::Value) };
    let mut secrets = Vec::new();
    for secret in option.secrets(&words(text, start)) {
        let value = text[secret.clone()].trim_matches(['"', '\'']);
        if value == "-" {
            secrets.extend(standard_input(text, start));
        } else if !value.is_empty() && !MARK.contains(value) {
            // The text may occur elsewhere on the line, as in a `grep` that checks that it is gone.
            secrets.extend(text.match_indices(value).map(|(at, _)| at..at + value.len()));
            secrets.push(secret);
        }
    }
    secrets
}

/// What is piped into the command whose arguments begin at `start`, or follows it as a here-document.
fn standard_input(text: &str, start: usize) -> Vec<Range<usize>> {
    let mut input = Vec::new();
    if let Some(pipe) = regex!(r"\s*\|\s*\S+$").find(&text[..start]) {
        input.push(0..pipe.start());
    }
    if let Some(redirection) = regex!(r"^.*?<<<?\s*").find(&text[start..]) {
        input.push(start + redirection.end()..text.len());
    }
    input
}

#[cfg(test)]
mod tests {
    use super::super::redact;

    #[test]
    fn passwords_given_as_arguments_are_redacted() {
        for line in [
            "mysql -u app -p@ shop",
            "docker exec -it db /usr/bin/mariadb-dump -uroot -p@ shop >dump.sql",
            "ssh box \"mysqldump -p@\"",
            "mysql -u app \\\n  -p@ shop",
            "I ran `mysql -p@`, and it's slow",
            "sshpass -v -p @ ssh -p 22 box",
            "sshpass -p@ scp -p a box:",
            "docker login -u me -p @ example.org && docker run -p 80 web",
            "helm registry login example.org -p @",
            "podman login --password=@",
            "redis-cli -p 6379 -a @ ping",
            "curl -u me:@ localhost",
            "curl -sSu 7:@ localhost",
            "curl --user 'me:@' localhost",
            "curl --proxy-user=me:@ localhost",
            "mongosh -u app -p @ shop",
            "zip -rP @ a.zip dir",
            "unzip -P @ a.zip",
            "7z a -p@ a.7z",
            "openssl rsa -passin pass:@ -in key.pem",
            "openssl enc -aes256 -k @",
            "htpasswd -bc users me @",
            "keytool -list -storepass @",
            "ldapsearch -xw @ -b dc=x",
            "smbclient -U me%@ //box/share",
            "wget --http-password @ localhost",
            "ckptctl -C repo purge --yes --text @",
        ] {
            for secret in ["4MadeUp", "x9", "123456"] {
                let redacted = redact(&line.replace('@', secret));
                assert_eq!(redacted, line.replace('@', "[redacted]"));
                assert_eq!(redact(&redacted), redacted);
            }
        }
    }

    #[test]
    fn a_quoted_password_is_redacted_whole() {
        assert_eq!(redact("mysql -p'a b;c' shop"), "mysql -p[redacted] shop");
        assert_eq!(redact(r#"sshpass -p "a \" é" ssh box"#), "sshpass -p [redacted] ssh box");
        assert_eq!(redact(r"sshpass -p a\ b ssh box"), "sshpass -p [redacted] ssh box");
        assert_eq!(redact("sshpass -p 'cut o"), "sshpass -p [redacted]");
    }

    #[test]
    fn options_that_are_not_passwords_are_kept() {
        for line in [
            "mkdir -p mysql/data",
            "cargo test -p mongo -p api",
            "ssh -p 22 box",
            "sshpass -e ssh -p 22 box",
            "docker run -p 80:80 -u 1000:1000 web",
            "docker run --name mysql -p3306:3306 mysql",
            "docker login --password-stdin; docker run -p 80 web",
            "mysql -u app -p shop -P3306",
            "mysql -p\"$DB\" shop",
            "mysql shop | grep -print",
            "find mysql -print",
            "redis-cli -p 6379",
            "curl -u me localhost:8080",
            "psql --no-password shop",
            "openssl req -key key.pem -keyout new.pem -passin env:PW",
            "htpasswd users me",
            "ckptctl purge key --yes",
        ] {
            assert_eq!(redact(line), line);
        }
    }

    #[test]
    fn the_text_of_a_purge_is_redacted_however_it_is_given() {
        for line in [
            "ckptctl purge --text='two words' --yes && grep -r 'two words' .",
            "echo 'two words' | ckptctl purge --text - --yes",
            "ckptctl purge --text - --yes <<< 'two words'",
            "ckptctl purge --yes --text - <<END\ntwo words\nEND",
        ] {
            let redacted = redact(line);
            assert!(redacted.contains("ckptctl purge") && !redacted.contains("wo"), "{redacted}");
        }
    }
}

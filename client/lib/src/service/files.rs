//! Fills in the service file templates, escaping every value so that it is read literally.

/// A file, and the path in it that stands for the program.
#[derive(Clone, Copy)]
pub struct Template(&'static str, &'static str);

pub const DAEMON_UNIT: Template =
    Template(include_str!("../../systemd/ckptd.service"), "/usr/bin/ckptd");
pub const DAEMON_PLIST: Template =
    Template(include_str!("../../launchd/dev.ckpt.ckptd.plist"), "/usr/local/bin/ckptd");
pub const MIRROR_UNIT: Template =
    Template(include_str!("../../systemd/ckpt-mirror.service"), "/usr/bin/ckptctl");
pub const MIRROR_PLIST: Template =
    Template(include_str!("../../launchd/dev.ckpt.mirror.plist"), "/usr/local/bin/ckptctl");
pub const MIRROR_TIMER: &str = include_str!("../../systemd/ckpt-mirror.timer");

pub fn unit(
    Template(text, placeholder): Template,
    program: &str,
    env: &[(&str, String)],
) -> String {
    // systemd allows these characters in an argument, but not in the path of the program itself.
    let command = if program.contains(['"', '\'', '\\', '$']) {
        format!("/usr/bin/env {}", quoted(&program.replace('$', "$$")))
    } else {
        quoted(program)
    };
    let variables: String = env.iter().map(|(name, value)| unit_variable(name, value)).collect();
    text.replacen(
        &format!("ExecStart={placeholder}"),
        &format!("{variables}ExecStart={command}"),
        1,
    )
}

pub fn unit_variable(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

pub fn plist(
    Template(text, placeholder): Template,
    program: &str,
    env: &[(&str, String)],
) -> String {
    let variables: String = env.iter().map(|(name, value)| plist_variable(name, value)).collect();
    let with_program = text.replacen(placeholder, &escape_xml(program), 1);
    with_program.replacen("<dict/>", &format!("<dict>\n{variables}  </dict>"), 1)
}

pub fn plist_variable(name: &str, value: &str) -> String {
    format!("    <key>{name}</key>\n    <string>{}</string>\n", escape_xml(value))
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

//! Fills in the service file templates, escaping every value so that it is read literally.

const UNIT: &str = include_str!("../../systemd/ckptd.service");
const PLIST: &str = include_str!("../../launchd/dev.ckpt.ckptd.plist");

pub fn unit(program: &str, env: &[(&str, String)]) -> String {
    // systemd allows these characters in an argument, but not in the path of the program itself.
    let command = if program.contains(['"', '\'', '\\', '$']) {
        format!("/usr/bin/env {}", quoted(&program.replace('$', "$$")))
    } else {
        quoted(program)
    };
    let variables: String = env.iter().map(|(name, value)| unit_variable(name, value)).collect();
    UNIT.replacen("ExecStart=/usr/bin/ckptd", &format!("{variables}ExecStart={command}"), 1)
}

pub fn unit_variable(name: &str, value: &str) -> String {
    format!("Environment={}\n", quoted(&format!("{name}={value}")))
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

pub fn plist(program: &str, env: &[(&str, String)]) -> String {
    let variables: String = env.iter().map(|(name, value)| plist_variable(name, value)).collect();
    let with_program = PLIST.replacen("/usr/local/bin/ckptd", &escape_xml(program), 1);
    with_program.replacen("<dict/>", &format!("<dict>\n{variables}  </dict>"), 1)
}

pub fn plist_variable(name: &str, value: &str) -> String {
    format!("    <key>{name}</key>\n    <string>{}</string>\n", escape_xml(value))
}

fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

//! `ckptctl config`.

use std::path::Path;
use std::process::ExitCode;

use ckpt_api::text::escape;
use ckpt_api::{Result, endpoints};

use crate::context::Context;
use crate::ui::{self, BOLD, DIM};

/// Fails if a file is broken, so that a script can check one.
pub fn run(context: &Context) -> Result<ExitCode> {
    let reply = context.send(endpoints::CONFIG, &context.place())?;
    context.print(&reply, |out, reply| {
        out.styled(DIM, "# The settings in force. They are read from these files, in this order:");
        for file in &reply.files {
            let absent = if Path::new(file).exists() { "" } else { " (absent)" };
            out.styled(DIM, format!("#   {}{absent}", escape(file)));
        }
        let mut current = "";
        for setting in &reply.settings {
            let (section, key) = setting.key.split_once('.').unwrap_or_default();
            if section != current {
                current = section;
                out.styled(BOLD, format!("\n[{section}]"));
            }
            out.styled(DIM, format!("# {}", setting.about));
            out.line(format!("{key} = {}", escape(&setting.value)));
        }
    });
    reply.problems.iter().for_each(|problem| ui::warn(&problem.to_string()));
    Ok(if reply.broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

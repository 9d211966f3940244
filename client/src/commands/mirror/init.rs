//! `ckptctl mirror init` and `ckptctl mirror leave`.

use ckpt_api::{Code, Error, IoContext, Problem, Result};
use ckpt_client::ServiceManager;
use serde::Serialize;

use crate::context::Context;
use crate::mirror::join::{Joined, join};
use crate::mirror::local::Local;
use crate::ui::{self, Out, PLAIN};

const PASSPHRASE_VARIABLE: &str = "CKPT_MIRROR_PASSPHRASE";
const KEEP_THE_PASSPHRASE: &str = "A lost passphrase cannot be recovered, and without it no new machine can read the mirror. Keep it somewhere other than this machine.";

#[derive(clap::Args)]
#[command(after_help = "\
The passphrase is asked for, or taken from CKPT_MIRROR_PASSPHRASE. A bucket's keys
and endpoint come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL
and AWS_REGION, or from [mirror] in your config.toml.

Examples:
  ckptctl mirror init file:///mnt/backup/ckpt
  ckptctl mirror init s3://my-bucket/ckpt")]
pub struct InitArgs {
    /// file:///DIR or s3://BUCKET/PREFIX
    url: String,
}

#[derive(Serialize)]
struct Reply {
    url: String,
    created: bool,
    /// Whether a timer now pushes.
    scheduled: bool,
    secrets: bool,
    warnings: Vec<String>,
}

pub fn run(context: &Context, InitArgs { url }: InitArgs) -> Result<()> {
    let Joined { url, is_new, dir, keeps_keys } = join(context, &url, passphrase)?;
    let mut warnings = Vec::new();
    let home = ckpt_api::real_path(&ckpt_api::home_dir()?);
    if dir.is_some_and(|dir| dir.starts_with(home)) {
        warnings.push("the mirror is in your home directory. Unless that folder is synced to somewhere else, it is lost with the store.".into());
    }
    if keeps_keys == Some(false) {
        warnings.push("the bucket's keys are temporary, so they are not kept. A push on a timer needs lasting ones under [mirror] in your config.toml.".into());
    }
    let manager = ServiceManager::NATIVE;
    let mut scheduled = false;
    if manager.is_installed_for(&context.dirs) {
        match manager.schedule_mirror_push(&context.dirs) {
            Ok(()) => scheduled = true,
            Err(error) => {
                warnings.push(Problem::from(error.within("no push is scheduled")).to_string())
            }
        }
    }

    let secrets = context.user_config().mirror.secrets;
    let reply = Reply { url, created: is_new, scheduled, secrets, warnings };
    context.print(&reply, |out, reply| show(out, reply, context, keeps_keys == Some(true)));
    ui::warn_all(&reply.warnings);
    Ok(())
}

fn show(out: &mut Out, reply: &Reply, context: &Context, keeps_keys: bool) {
    let verb = if reply.created { "Created" } else { "Joined" };
    out.line(format!("{verb} the mirror at {}.\n", ckpt_api::text::escape(&reply.url)));
    let secrets = if reply.secrets {
        "So do rescued files, such as .env, and agents' conversations, since `mirror.secrets` is on."
    } else {
        "Rescued files, such as .env, and agents' conversations stay here, unless you set `mirror.secrets`."
    };
    let keys = if keeps_keys {
        "The mirror's key and the bucket's keys are"
    } else {
        "The mirror's key is"
    };
    let next = match (reply.scheduled, reply.created) {
        (true, true) => "A timer pushes every 15 minutes. `ckptctl mirror push` does it now.",
        (true, false) => {
            "A timer pushes every 15 minutes. `ckptctl mirror status` lists what there is to clone."
        }
        (false, true) => {
            "Nothing is sent until you run `ckptctl mirror push`. After `ckptctl service install`, a timer does that."
        }
        (false, false) => {
            "`ckptctl mirror status` lists what there is to clone. Nothing is sent until you run `ckptctl mirror push`. After `ckptctl service install`, a timer does that."
        }
    };
    for paragraph in [
        KEEP_THE_PASSPHRASE,
        &format!(
            "With each push, these leave this machine, encrypted: every repo's checkpoints with their files, staging area and saved commits, and its notes, prompts and commands. {secrets} `mirror.exclude` leaves a repo out."
        ),
        &format!("{keys} kept in {}, which only you can read.", context.dirs.mirror().display()),
    ] {
        out.paragraph(PLAIN, paragraph);
        out.line("");
    }
    out.paragraph(PLAIN, next);
}

fn passphrase(is_new: bool) -> Result<String> {
    let refuse = |message: &str, hint: &str| Err(Error::new(Code::Mirror, message, hint));
    // A variable that was filled from a file may end with its line break.
    let given = std::env::var(PASSPHRASE_VARIABLE)
        .ok()
        .map(|it| it.trim_end_matches(['\r', '\n']).to_owned());
    let ask = |question| rpassword::prompt_password(question).cannot("read", "the terminal");
    let passphrase = match given {
        Some(given) => given,
        None if !ui::can_ask() => {
            return refuse(
                "there is no terminal to ask for the passphrase on",
                "Set CKPT_MIRROR_PASSPHRASE.",
            );
        }
        None if is_new => {
            Out::stderr().paragraph(PLAIN, KEEP_THE_PASSPHRASE);
            let first = ask("Passphrase for the new mirror: ")?;
            if !first.is_empty() && first != ask("Once more: ")? {
                return refuse(
                    "the two passphrases differ; nothing was created",
                    "Run the command again.",
                );
            }
            first
        }
        None => ask("The mirror's passphrase: ")?,
    };
    if passphrase.is_empty() {
        return refuse("the passphrase is empty", "Use several words that nobody would guess.");
    }
    Ok(passphrase)
}

pub fn leave(context: &Context) -> Result<()> {
    let was_joined = context.dirs.mirror().exists();
    if ServiceManager::NATIVE.is_installed_for(&context.dirs) {
        ServiceManager::NATIVE.unschedule_mirror_push()?;
    }
    if was_joined {
        Local::new(&context.dirs).remove()?;
    }
    context.print(&serde_json::json!({ "left": was_joined }), |out, _| {
        out.paragraph(PLAIN, if was_joined {
            "This machine has forgotten the mirror and its key. What the mirror holds stays there, and `ckptctl mirror init URL` joins it again."
        } else {
            "This machine has no mirror."
        })
    });
    Ok(())
}

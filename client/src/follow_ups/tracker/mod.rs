//! Issue trackers, behind one interface. Only the client talks to them.

mod destination;
mod document;
mod github;
mod http;
mod interface;
mod jira;
mod linear;

use ckpt_api::{Code, Error, Result};
pub use destination::{Destination, Provider};
pub use document::{Block, Document};
pub use interface::{NewTicket, Ticket, Tracker, WriteId};

pub fn connect(to: &Destination) -> Result<Box<dyn Tracker>> {
    Ok(match to.provider {
        Provider::GitHub => {
            Box::new(github::GitHub::new(to, &credential(&["GITHUB_TOKEN", "GH_TOKEN"])?))
        }
        Provider::Jira => {
            let email = credential(&["JIRA_EMAIL", "ATLASSIAN_EMAIL"])?;
            Box::new(jira::Jira::new(to, &email, &credential(&["JIRA_API_TOKEN"])?))
        }
        Provider::Linear => Box::new(linear::Linear::new(to, &credential(&["LINEAR_API_KEY"])?)),
    })
}

/// The value of the first of these environment variables that is set.
fn credential(names: &[&str]) -> Result<String> {
    let mut values = names.iter().filter_map(|name| std::env::var(name).ok());
    let value = values.find(|value| !value.trim().is_empty()).unwrap_or_default();
    let value = value.trim();
    if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
        let name = names[0];
        let message =
            format!("{name} is not set, or has a space or a character that is not printable ASCII");
        let hint = format!("Export {}, then try again.", names.join(" or "));
        return Err(Error::new(Code::Tracker, message, hint));
    }
    Ok(value.into())
}

//! The settings that every connection to a server starts from.

use std::sync::Arc;

use ckpt_api::{VERSION, regex};
use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// It follows no redirect, since that could send a credential to another server.
pub fn agent_config(url: &str) -> ConfigBuilder<AgentScope> {
    // ring has no post-quantum key exchange, but aws-lc, which has, takes minutes to build.
    #[allow(deprecated)]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_loopback(url)))
        .user_agent(format!("ckpt/{VERSION}"))
}

pub fn is_loopback(url: &str) -> bool {
    regex!(r"(?i)^https?://(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?(?:/|$)").is_match(url)
}

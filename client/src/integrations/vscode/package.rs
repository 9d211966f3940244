//! Packs the extension as a `.vsix`. It is plain JavaScript, so there is nothing to build.

use std::io::{Cursor, Write};
use std::path::Path;

use ckpt_api::{IoContext, Result, VERSION};
use serde_json::{Value, json};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::integrations::setup::Installation;

pub const ID: &str = "ckpt.ckpt";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../plugins/vscode/", $name)))),*]
    };
}

const MANIFEST: &str = include_str!("../../../plugins/vscode/package.json");
const FILES: &[(&str, &str)] = files![
    "README.md",
    "icon.svg",
    "src/daemon/daemon.js",
    "src/daemon/program.js",
    "src/daemon/socket.js",
    "src/extension.js",
    "src/history/blame.js",
    "src/history/file_view.js",
    "src/history/search_view.js",
    "src/history/timeline_api.js",
    "src/history/timeline_view.js",
    "src/operations/apply.js",
    "src/operations/commands.js",
    "src/operations/pick.js",
    "src/operations/plan_text.js",
    "src/operations/unsaved.js",
    "src/review/editors.js",
    "src/review/review.js",
    "src/review/view.js",
    "src/session/session.js",
    "src/session/terminals.js",
    "src/ui/documents.js",
    "src/ui/messages.js",
    "src/ui/status_bar.js",
    "src/ui/text.js",
    "src/ui/tree.js",
    "src/workspace.js",
];
const CONTENT_TYPES: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".md" ContentType="text/markdown"/>
  <Default Extension=".svg" ContentType="image/svg+xml"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"#;

pub struct Package {
    pub version: String,
    /// Tells the extension how to reach this installation. Without them it looks for `ckptctl`.
    paths: Value,
}

impl Package {
    /// For any machine.
    pub fn portable() -> Self {
        Self { version: VERSION.into(), paths: json!({}) }
    }

    /// Its version ends in a hash of its contents, which shows whether an installed one is current.
    pub fn for_installation(installation: &Installation) -> Self {
        let paths = installation.paths();
        let hash = blake3::hash(json!([MANIFEST, FILES, paths]).to_string().as_bytes()).to_hex();
        Self { version: format!("{VERSION}-local{:.8}", hash.as_str()), paths }
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        self.zipped().and_then(|bytes| std::fs::write(file, bytes)).cannot("write", file)
    }

    fn zipped(&self) -> std::io::Result<Vec<u8>> {
        let mut manifest: Value = serde_json::from_str(MANIFEST)?;
        manifest["version"] = self.version.as_str().into();
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let mut add = |name: &str, text: &str| {
            zip.start_file(name, SimpleFileOptions::default())?;
            zip.write_all(text.as_bytes())
        };
        add("[Content_Types].xml", CONTENT_TYPES)?;
        add("extension.vsixmanifest", &self.vsix_manifest())?;
        add("extension/package.json", &format!("{manifest:#}"))?;
        add("extension/paths.json", &self.paths.to_string())?;
        for (name, text) in FILES {
            add(&format!("extension/{name}"), text)?;
        }
        Ok(zip.finish()?.into_inner())
    }

    fn vsix_manifest(&self) -> String {
        let version = &self.version;
        format!(
            r#"<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="ckpt" Version="{version}" Publisher="ckpt"/>
    <DisplayName>ckpt</DisplayName>
    <Description>Review, keep or undo an agent's changes</Description>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/>
    <Asset Type="Microsoft.VisualStudio.Services.Content.Details" Path="extension/README.md" Addressable="true"/>
  </Assets>
</PackageManifest>
"#
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_that_the_extension_requires_is_packed() {
        let mut required = 0;
        for (name, text) in FILES {
            for found in ckpt_api::regex!(r#"require\("(\.[^"]+\.js)"\)"#).captures_iter(text) {
                let path = Path::new("/").join(name).with_file_name(&found[1]);
                let path = ckpt_api::without_dots(&path);
                assert!(FILES.iter().any(|(other, _)| path.ends_with(other)), "{path:?}");
                required += 1;
            }
        }
        assert!(required > 10);
    }
}

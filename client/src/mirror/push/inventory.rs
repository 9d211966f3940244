//! Asks the daemon what the mirror should hold.

use std::collections::{BTreeMap, HashSet};

use ckpt_api::mirror::{
    Frame, FrameKind, Hash, InventoryEnd, InventoryPart, InventoryRequest, Project,
};
use ckpt_api::{Code, Error, Result, endpoints};

use crate::context::Context;

#[derive(Default)]
pub struct Inventory {
    pub projects: BTreeMap<String, Project>,
    /// By project, and then by key.
    pub records: BTreeMap<String, BTreeMap<String, String>>,
    /// The store's objects, each once, with whether it is metadata.
    pub objects: Vec<(Hash, bool)>,
    /// Those, and the objects that came with the inventory.
    pub needed: HashSet<Hash>,
    pub end: InventoryEnd,
}

/// `on_object` gets each object that comes with the inventory, once.
pub fn read(
    context: &Context,
    mut on_object: impl FnMut(Frame<'_>) -> Result<()>,
) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    let mut project = String::new();
    let mut has_ended = false;
    let mut add = |frame: Frame<'_>| -> Result<()> {
        if frame.kind != FrameKind::Message {
            return if inventory.needed.insert(frame.id) { on_object(frame) } else { Ok(()) };
        }
        match serde_json::from_slice(frame.data).map_err(Error::internal)? {
            InventoryPart::Project(next) => {
                project.clone_from(&next.id);
                inventory.projects.insert(project.clone(), *next);
            }
            InventoryPart::Records(some) => {
                inventory.records.entry(project.clone()).or_default().extend(some)
            }
            InventoryPart::Metadata(ids) => inventory.add_objects(ids, true),
            InventoryPart::Data(ids) => inventory.add_objects(ids, false),
            InventoryPart::End(end) => (inventory.end, has_ended) = (end, true),
        }
        Ok(())
    };

    let mut outcome = Ok(());
    let mut unread = Vec::new();
    let call = context.daemon.call(endpoints::MIRROR_INVENTORY, &InventoryRequest {});
    call.stream(|piece| {
        unread.extend(piece);
        let mut rest = unread.as_slice();
        while let Some(frame) = Frame::take(&mut rest) {
            if outcome.is_ok() {
                outcome = add(frame);
            }
        }
        let taken = unread.len() - rest.len();
        unread.drain(..taken);
    })?;
    outcome?;
    if !has_ended {
        let message = "the daemon did not list all that is to be pushed";
        return Err(Error::new(Code::Unreachable, message, "Run the command again."));
    }
    Ok(inventory)
}

impl Inventory {
    fn add_objects(&mut self, ids: Vec<Hash>, is_metadata: bool) {
        let new = ids.into_iter().filter(|&id| self.needed.insert(id));
        self.objects.extend(new.map(|id| (id, is_metadata)));
    }
}

//! Replies that arrive piece by piece: file contents, patches and the event stream.

use ckpt_api::endpoints::{EventStream, RawBytes};
use ckpt_api::{Result, StreamEvent};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use serde::de::DeserializeOwned;

use crate::call::{Call, Client};

impl Call<'_, RawBytes> {
    /// Sends the request, and passes each piece of the reply to `on_piece` as it arrives.
    pub fn stream(self, mut on_piece: impl FnMut(&[u8])) -> Result<()> {
        let mut body = self.block_on(self.response())?.into_body();
        while let Some(piece) = next_piece(self.client, &mut body) {
            on_piece(&piece?);
        }
        Ok(())
    }

    /// For a reply that has one JSON value on each line. Passes on each value as it arrives.
    pub fn json_lines<T: DeserializeOwned>(self, mut on_value: impl FnMut(T)) -> Result<()> {
        let mut unread = Vec::new();
        self.stream(|piece| {
            unread.extend(piece);
            let whole = unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let lines = unread.drain(..whole);
            let values = serde_json::Deserializer::from_slice(lines.as_slice()).into_iter();
            values.map_while(Result::ok).for_each(&mut on_value);
        })
    }

    /// Sends the request, and returns at most the first `limit` bytes of the reply.
    pub fn read_up_to(self, limit: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stream(|piece| bytes.extend(piece.iter().take(limit - bytes.len())))?;
        Ok(bytes)
    }
}

impl<'a> Call<'a, EventStream> {
    /// Opens the event stream. It has every event that happens after this returns.
    pub fn subscribe(self) -> Result<Events<'a>> {
        let body = self.block_on(self.response())?.into_body();
        Ok(Events { client: self.client, body, unread: Vec::new() })
    }
}

/// A blocking iterator over the daemon's events. It ends when the daemon stops.
pub struct Events<'a> {
    client: &'a Client,
    body: Incoming,
    unread: Vec<u8>,
}

impl Iterator for Events<'_> {
    type Item = Result<StreamEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            // The daemon writes each event as JSON on one `data:` line. Other lines add nothing.
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line = self.unread.drain(..=end);
                if let Some(json) = line.as_slice().strip_prefix(b"data:")
                    && let Ok(event) = serde_json::from_slice(json)
                {
                    return Some(Ok(event));
                }
            }
            match next_piece(self.client, &mut self.body)? {
                Ok(piece) => self.unread.extend_from_slice(&piece),
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

fn next_piece(client: &Client, body: &mut Incoming) -> Option<Result<Bytes>> {
    Some(match client.runtime.block_on(body.frame())? {
        Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
        Err(cause) => Err(client.connection_lost(cause)),
    })
}

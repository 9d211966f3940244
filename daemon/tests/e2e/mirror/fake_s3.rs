//! Imitates a bucket on loopback, with faults on demand. A page of a listing holds two files.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::sandbox::Sandbox;

pub const URL: &str = "s3://bucket/ckpt";
const PAGE: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// A status, and the name of the error.
    Refusal(u16, &'static str),
    /// It does what was asked, and never replies.
    Silence,
    /// It sends half of the reply, and closes the connection.
    CutOff,
}

/// It is given each request's method, and may make the request fail.
type ChooseFault = dyn FnMut(&str) -> Option<Fault> + Send;

#[derive(Default)]
pub struct State {
    pub files: BTreeMap<String, Vec<u8>>,
    fault: Option<Box<ChooseFault>>,
    pub requests: usize,
    pub silences: usize,
}

pub struct FakeS3 {
    endpoint: String,
    state: Arc<Mutex<State>>,
}

impl FakeS3 {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || serve(&state, stream));
            }
        });
        Self { endpoint, state }
    }

    pub fn configure(&self, t: &Sandbox, timeout: &str) {
        t.configure(&format!(
            "[mirror]\nendpoint = '{}'\naccess_key_id = 'id'\nsecret_access_key = 'made-up'\ntimeout = '{timeout}'",
            self.endpoint
        ));
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn set_fault(&self, fault: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        let mut state = self.state();
        state.fault = Some(Box::new(fault));
        (state.requests, state.silences) = (0, 0);
    }
}

fn serve(state: &Mutex<State>, mut stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let head: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (method, target) = head.first()?.split_once(' ')?;
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;

    let mut state = state.lock();
    state.requests += 1;
    let fault = state.fault.as_mut().and_then(|fault| fault(method));
    let (status, mut reply) = match fault {
        Some(Fault::Refusal(status, name)) => error(status, name),
        _ => state.answer(method, target.split(' ').next()?, body),
    };
    state.silences += usize::from(fault == Some(Fault::Silence));
    drop(state);
    if fault == Some(Fault::Silence) {
        return reader.read_to_end(&mut Vec::new()).ok().map(drop);
    }
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        reply.len()
    );
    if fault == Some(Fault::CutOff) {
        reply.truncate(reply.len() / 2);
    }
    stream.write_all(&[head.into_bytes(), reply].concat()).ok()
}

fn error(status: u16, name: &str) -> (u16, Vec<u8>) {
    (status, format!("<Error><Code>{name}</Code></Error>").into())
}

impl State {
    fn answer(&mut self, method: &str, target: &str, body: Vec<u8>) -> (u16, Vec<u8>) {
        let target = target.replace("%2F", "/");
        let (path, query) = target.split_once('?').unwrap();
        let query: BTreeMap<&str, &str> =
            query.split('&').filter_map(|it| it.split_once('=')).collect();
        let key = path.strip_prefix("/bucket/").unwrap();
        match (method, self.files.get(key)) {
            ("GET", _) if key.is_empty() => (200, self.list(&query).into()),
            ("GET", Some(file)) => (200, file.clone()),
            ("PUT", _) => {
                self.files.insert(key.into(), body);
                (200, Vec::new())
            }
            ("DELETE", _) => {
                self.files.remove(key);
                (204, Vec::new())
            }
            _ => error(404, "NoSuchKey"),
        }
    }

    fn list(&self, query: &BTreeMap<&str, &str>) -> String {
        let after = query.get("continuation-token").copied().unwrap_or_default();
        let is_listed = |key: &str| key.starts_with(query["prefix"]) && key > after;
        let files: Vec<_> = self.files.iter().filter(|(key, _)| is_listed(key)).collect();
        let mut xml =
            format!("<ListBucketResult><IsTruncated>{}</IsTruncated>", files.len() > PAGE);
        for (key, file) in files.iter().take(PAGE) {
            xml += &format!("<Contents><Key>{key}</Key><Size>{}</Size></Contents>", file.len());
        }
        if files.len() > PAGE {
            xml += &format!("<NextContinuationToken>{}</NextContinuationToken>", files[PAGE - 1].0);
        }
        xml + "</ListBucketResult>"
    }
}

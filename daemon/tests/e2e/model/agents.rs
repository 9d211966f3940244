//! Two agents, whose turns and tool calls overlap with each other and with everything else.

use std::fs;

use serde_json::{Value, json};

use super::Model;

#[derive(Default)]
pub struct Session {
    /// The session's id is made of the agent's index and this number.
    number: u32,
    prompts: u64,
    is_in_turn: bool,
    /// The checkpoint before the tool call that is under way.
    call_began_at: Option<String>,
}

impl Model {
    fn session_id(&self, agent: usize) -> String {
        format!("agent{agent}-{}.", self.sessions[agent].number)
    }

    /// Returns the id of the checkpoint that the event led to.
    pub fn send_hook(&self, session: &str, event: Value) -> String {
        let transcript = self.t.transcript(session);
        let request = json!({"agent": "claude", "session": session, "event": event, "transcript": transcript});
        let reply = self.t.post("hooks", request).unwrap();
        reply["checkpoint"]["id"].as_str().unwrap_or_default().into()
    }

    /// Sends one agent's next event. Edits between a tool call's two events count as that call's.
    pub fn act_as_an_agent(&mut self) {
        let agent = self.random.usize(..2);
        let id = self.session_id(agent);
        let call = json!({"tool": "Bash", "command": "make"});
        if let Some(before) = self.sessions[agent].call_began_at.take() {
            self.send_hook(&id, json!({"type": "after-tool", "call": call}));
            self.expect_the_last_call_to_be_kept(&id, &before);
        } else if !self.sessions[agent].is_in_turn {
            let start = self
                .send_hook(&id, json!({"type": "prompt", "text": self.trail.len().to_string()}));
            self.history.needed_by_sessions.insert(start);
            self.sessions[agent].is_in_turn = true;
            self.sessions[agent].prompts += 1;
            let transcript = self.t.transcript(&id);
            fs::create_dir_all(transcript.parent().unwrap()).unwrap();
            fs::write(transcript, conversation(&id, self.sessions[agent].prompts)).unwrap();
        } else if self.random.u8(..4) > 0 {
            let before = self.send_hook(&id, json!({"type": "before-tool", "call": call}));
            self.sessions[agent].call_began_at = Some(before);
        } else {
            let end = self.send_hook(&id, json!({"type": "turn-end"}));
            self.history.needed_by_sessions.insert(end);
            self.sessions[agent].is_in_turn = false;
            if self.random.bool() {
                self.send_hook(&id, json!({"type": "session-end"}));
                self.sessions[agent].number += 1;
                self.sessions[agent].prompts = 0;
            }
        }
    }

    fn session(&self, id: &str) -> Value {
        let query = format!("GET /v1/session?path={}&session={id}", self.t.repo.display());
        self.t.http(&query, "").1
    }

    fn expect_the_last_call_to_be_kept(&mut self, session: &str, before: &str) {
        let journal = self.session(session)["journal"].take();
        let Some(call) = journal.as_array().unwrap().last() else { return };
        // After a restart or a purge, the daemon no longer knows where the call began.
        if call["before"] == before && call["changes"] != json!([]) {
            let after = call["after"].as_str().unwrap();
            self.history.needed_by_sessions.extend([before.to_owned(), after.to_owned()]);
        }
    }

    pub fn revert_a_session(&mut self) {
        let agent = self.random.usize(..2);
        let request = json!({"session": self.session_id(agent), "markers": self.random.bool()});
        self.go_back("revert", request, None);
    }

    pub fn rewind_a_session(&mut self) {
        let agent = self.random.usize(..2);
        let id = self.session_id(agent);
        let turn = self.random.u64(1..=self.sessions[agent].prompts.max(1));
        let request =
            json!({"session": id, "turn": turn, "markers": self.random.bool(), "code_only": true});
        self.go_back("rewind", request, None);
        // There is no fork of a first prompt, after a purge, or if a kill came before the copy.
        let request = json!({"session": id, "turn": turn, "conversation_only": true});
        let Ok(reply) = self.t.post("rewind", request) else { return };
        // A session that expires after a jump of the clock counts its prompts from 1 again.
        let counted = self.session(&id)["prompts"].as_u64().unwrap();
        let forgotten = self.sessions[agent].prompts - counted;
        let fork = reply["resume"]["session"].as_str().unwrap();
        assert_eq!(
            fs::read_to_string(self.t.transcript(fork)).unwrap(),
            conversation(fork, forgotten + turn - 1)
        );
    }
}

fn conversation(session: &str, turns: u64) -> String {
    let line =
        |turn| format!("{}\n", json!({"type": "assistant", "sessionId": session, "turn": turn}));
    (1..=turns).map(line).collect()
}

//! The service that the handlers call. It takes time by the skipping clock, and records the work that it does.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use backstop_engine::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::cell::Cell;
use super::traffic::Trouble;

/// Due so late that its caller is killed first.
const HANG: Duration = Duration::from_hours(1);

pub(super) struct Dependency<'a> {
    folder: TempDir,
    listener: UnixListener,
    callers: Vec<Caller>,
    pub(super) books: Books<'a>,
}

/// One process of a handler.
struct Caller {
    stream: BufReader<UnixStream>,
    unfinished_line: String,
    /// Each with the time at which it is due.
    answers: Vec<(Timestamp, Value)>,
}

/// The work that has been done.
pub(super) struct Books<'a> {
    cell: &'a Cell,
    start: Timestamp,
    /// How often each order was charged. A charge stands even if its caller dies before the answer.
    pub(super) charges: BTreeMap<usize, usize>,
    /// The orders in each output, by instance and name. The tests' request ids start afresh in each instance.
    pub(super) outputs: BTreeMap<(usize, String), Vec<usize>>,
    /// Counts the function's instances.
    pub(super) instance: usize,
    notified: BTreeSet<usize>,
}

impl<'a> Dependency<'a> {
    pub(super) fn new(cell: &'a Cell, start: Timestamp) -> Self {
        let folder = TempDir::new().unwrap();
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (charges, outputs, notified) = Default::default();
        let books = Books { cell, start, charges, outputs, instance: 0, notified };
        Self { folder, listener, callers: Vec::new(), books }
    }

    pub(super) fn address(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Takes new calls, and answers those that are due. Says whether anything happened.
    pub(super) fn serve(&mut self, now: Timestamp) -> bool {
        while let Ok((stream, _)) = self.listener.accept() {
            stream.set_nonblocking(true).unwrap();
            self.callers.push(Caller { stream: BufReader::new(stream), unfinished_line: "".into(), answers: vec![] });
        }
        let mut happened = false;
        self.callers.retain_mut(|caller| {
            let (requests, is_alive) = caller.read();
            for request in &requests {
                let (takes, answer) = self.books.take(request, now);
                caller.answers.push((now + takes, json!({ "call": request["call"], "answer": answer })));
            }
            happened |= caller.answer(now) || !requests.is_empty() || !is_alive;
            is_alive
        });
        happened
    }

    /// When the next answer is due, if anyone waits for one.
    pub(super) fn next_answer(&self) -> Option<Timestamp> {
        self.callers.iter().flat_map(|caller| &caller.answers).map(|(due, _)| *due).min()
    }
}

impl Caller {
    /// Its new requests, and whether it is still there.
    fn read(&mut self) -> (Vec<Value>, bool) {
        let mut requests = Vec::new();
        loop {
            match self.stream.read_line(&mut self.unfinished_line) {
                Ok(_) if self.unfinished_line.ends_with('\n') => {
                    requests.push(serde_json::from_str(&std::mem::take(&mut self.unfinished_line)).unwrap());
                }
                end => return (requests, end.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)),
            }
        }
    }

    /// Says whether any answer was due.
    fn answer(&mut self, now: Timestamp) -> bool {
        let due = self.answers.extract_if(.., |(due, _)| *due <= now);
        let lines: String = due.map(|(_, answer)| format!("{answer}\n")).collect();
        // If it has died, the next read says so.
        let _ = self.stream.get_mut().write_all(lines.as_bytes());
        !lines.is_empty()
    }
}

impl Books<'_> {
    /// Does what is asked, and gives how long that takes and the answer.
    fn take(&mut self, request: &Value, now: Timestamp) -> (Duration, &'static str) {
        let number = |value: &Value| value.as_u64().map(|number| number as usize);
        if let Some(order) = number(&request["charge"]) {
            return self.charge(order, now.since(self.start));
        }
        if let Some(order) = number(&request["notify"]) {
            return self.notify(order);
        }
        let name = request["save"].as_str().unwrap().to_owned();
        self.outputs.insert((self.instance, name), serde_json::from_value(request["orders"].clone()).unwrap());
        (Duration::ZERO, "done")
    }

    fn charge(&mut self, order: usize, elapsed: Duration) -> (Duration, &'static str) {
        let takes = self.cell.handler.takes;
        match self.cell.traffic.orders[order].trouble {
            Some(Trouble::Invalid) => (takes, "invalid"),
            Some(Trouble::UnavailableUntil(end)) if elapsed < end => (takes, "unavailable"),
            Some(Trouble::HangsUntil(end)) if elapsed < end => (HANG, "unavailable"),
            Some(Trouble::AlwaysHangs) => (HANG, "unavailable"),
            _ => {
                *self.charges.entry(order).or_default() += 1;
                (takes, "done")
            }
        }
    }

    /// It takes half a charge's time, so a handler that does not wait for it is then busy with the next record.
    fn notify(&mut self, order: usize) -> (Duration, &'static str) {
        let is_first = self.notified.insert(order);
        let is_refused = is_first && self.cell.traffic.orders[order].trouble == Some(Trouble::NoticeRefusedOnce);
        (self.cell.handler.takes / 2, if is_refused { "invalid" } else { "done" })
    }
}

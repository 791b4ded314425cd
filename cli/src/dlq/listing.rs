//! Prints a result that has a line for each message, without holding them all.

use std::fmt::Display;
use std::io::{BufWriter, IsTerminal, Stdout, Write};

use anyhow::Result;
use serde::Serialize;

use crate::output::{Output, json};

/// As JSON, it is one object: `messages`, and then the fields of the conclusion.
pub(super) struct Listing {
    out: BufWriter<Stdout>,
    output: Output,
    lines: u64,
    watched: bool,
}

impl Listing {
    pub(super) fn new(output: Output) -> Self {
        let out = std::io::stdout();
        Self { watched: out.is_terminal(), out: BufWriter::new(out), output, lines: 0 }
    }

    pub(super) fn len(&self) -> u64 {
        self.lines
    }

    pub(super) fn add<T: Serialize>(&mut self, message: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        match (self.output.json, self.lines) {
            (true, 0) => write!(self.out, "{{\"messages\":[{}", json(message)?)?,
            (true, _) => write!(self.out, ",{}", json(message)?)?,
            (false, _) => writeln!(self.out, "{}", text(message))?,
        }
        self.lines += 1;
        if self.watched {
            self.out.flush()?;
        }
        Ok(())
    }

    /// `conclusion` must be an object with a field in it.
    pub(super) fn finish(mut self, conclusion: &(impl Serialize + Display)) -> Result<()> {
        match (self.output.json, self.lines) {
            (true, 0) => writeln!(self.out, "{{\"messages\":[],{}", &json(conclusion)?[1..])?,
            (true, _) => writeln!(self.out, "],{}", &json(conclusion)?[1..])?,
            (false, lines) => {
                writeln!(self.out, "{}{}", if lines == 0 { "" } else { "\n" }, conclusion.to_string().trim_end())?;
            }
        }
        Ok(self.out.flush()?)
    }
}

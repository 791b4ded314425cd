//! A value in a rules file, with its key and place, and the ways to read one.

use std::borrow::Cow;

use backstop_policy::Millis;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::CompileError;
use super::suggest;

/// The size of the largest rules file that compiles, with all that it includes.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// A fault at a byte offset.
pub(super) struct Problem {
    pub at: usize,
    pub message: String,
}

impl Problem {
    pub(super) fn in_text(self, text: &str) -> CompileError {
        CompileError { line: line_at(text, self.at), message: self.message }
    }
}

pub(super) type Result<T> = std::result::Result<T, Problem>;

/// The line of a byte offset, from 1.
pub(super) fn line_at(text: &str, at: usize) -> usize {
    1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count()
}

pub(super) fn parse(text: &str) -> Result<Spanned<DeValue<'_>>> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Problem { at: 0, message: format!("a rules file can be at most {} MiB", MAX_FILE_BYTES >> 20) });
    }
    match DeTable::parse(text) {
        Ok(table) => Ok(Spanned::new(0..0, DeValue::Table(table.into_inner()))),
        Err(error) => {
            let at = error.span().map_or(0, |span| span.start);
            Err(Problem {
                at,
                message: suggest::for_syntax(error.message(), text.split_at(text.floor_char_boundary(at))),
            })
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub key: &'a str,
    at: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Entry<'a> {
    pub(super) fn root(file: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key: "", at: 0, value: file.get_ref() }
    }

    pub(super) fn at(&self) -> usize {
        self.at
    }

    pub(super) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { at: self.at, message: message.into() }
    }

    pub(super) fn expected(&self, what: &str) -> Problem {
        let given = match self.value {
            DeValue::String(text) => format!("{:?}", &text[..text.floor_char_boundary(60)]),
            DeValue::Array(_) => "a list".into(),
            DeValue::Table(_) => "a table".into(),
            DeValue::Datetime(_) => "a date or time".into(),
            _ => self.scalar().unwrap_or_default().into_owned(),
        };
        self.problem(format!("`{}` must be {what}, not {given}", self.key))
    }

    pub(super) fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub(super) fn is_text(&self) -> bool {
        self.value.is_str()
    }

    /// The entries of a table, in the order of their keys. Other values have none.
    pub(super) fn members(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let members = self.value.as_table().into_iter().flatten();
        members.map(|(key, value)| Entry { key: key.get_ref(), at: key.span().start, value: value.get_ref() })
    }

    pub(super) fn get(&self, key: &str) -> Option<Entry<'a>> {
        self.members().find(|member| member.key == key)
    }

    /// Refuses the first key, in the file's order, that is not known.
    pub(super) fn check_keys(&self, known: &[&str], place: &str) -> Result<()> {
        if !self.is_table() {
            return Err(self.expected(&format!("a table of {}", suggest::list(known))));
        }
        match self.members().filter(|member| !known.contains(&member.key)).min_by_key(Entry::at) {
            Some(member) => Err(member.problem(suggest::for_key(member.key, known, place))),
            None => Ok(()),
        }
    }

    /// The elements of a list, or the value itself.
    pub(super) fn items(&self) -> Result<Vec<Entry<'a>>> {
        match self.value.as_array() {
            Some(items) if items.is_empty() => {
                Err(self.problem(format!("`{}` is an empty list; give it a value or remove it", self.key)))
            }
            Some(_) => Ok(self.elements()),
            None => Ok(vec![*self]),
        }
    }

    fn elements(&self) -> Vec<Entry<'a>> {
        let elements = self.value.as_array().into_iter().flatten();
        elements.map(|item| Entry { key: self.key, at: item.span().start, value: item.get_ref() }).collect()
    }

    /// Reads each of [`Self::items`].
    pub(super) fn each<T>(&self, read: impl FnMut(&Entry<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.items()?.iter().map(read).collect()
    }

    /// The tables of `[[key]]`.
    pub(super) fn tables(&self) -> Result<Vec<Entry<'a>>> {
        let tables = self.elements();
        if !self.value.is_array() || !tables.iter().all(Entry::is_table) {
            return Err(self.problem(format!("start each rule with `[[{}]]`, in double brackets", self.key)));
        }
        Ok(tables)
    }

    /// Text, or a number or boolean as text.
    pub(super) fn scalar(&self) -> Result<Cow<'a, str>> {
        match self.value {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Integer(integer) => i128::from_str_radix(integer.as_str(), integer.radix())
                .map(|integer| integer.to_string().into())
                .map_err(|_| self.problem("this number is too long; put it in quotes")),
            DeValue::Float(float) => Ok(float.as_str().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string().into()),
            DeValue::Datetime(_) => Err(self.expected("text in quotes")),
            DeValue::Array(_) | DeValue::Table(_) => Err(self.expected("one value")),
        }
    }

    /// A [scalar](Self::scalar) that is not blank.
    pub(super) fn text(&self) -> Result<Cow<'a, str>> {
        Some(self.scalar()?)
            .filter(|text| !text.trim().is_empty())
            .ok_or_else(|| self.problem(format!("`{}` is empty; give it a value or remove it", self.key)))
    }

    /// One of a few words, in any case.
    pub(super) fn choice<T: Clone>(&self, choices: &[(&'static str, T)]) -> Result<(&'static str, T)> {
        let given = self.scalar()?;
        let wanted = given.trim().replace(['_', ' '], "-");
        choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&wanted)).cloned().ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let mut problem = self.expected(&suggest::list(&words));
            problem.message.extend(suggest::nearest(&wanted, &words).map(|word| format!("; did you mean `{word}`?")));
            problem
        })
    }

    pub(super) fn flag(&self) -> Result<bool> {
        Ok(self.choice(&[("true", true), ("false", false)])?.1)
    }

    pub(super) fn positive_count(&self) -> Result<u32> {
        let count = self.scalar()?.trim().parse().ok().filter(|count| *count > 0);
        count.ok_or_else(|| self.expected("a whole number from 1"))
    }

    pub(super) fn duration(&self) -> Result<Millis> {
        duration(&self.scalar()?).ok_or_else(|| self.expected(A_DURATION))
    }
}

const A_DURATION: &str = r#"a time with its unit, of at most 49 days, such as "30s", "5m" or "1h 30m""#;

pub(super) fn duration(text: &str) -> Option<Millis> {
    // humantime reads `M` as months, which no one means here.
    humantime::parse_duration(&text.trim().to_lowercase()).ok()?.as_millis().try_into().ok()
}

//! Finds the exceptions in what a failed command printed.

/// The part of a command's output that reports its errors.
pub(super) struct Traceback<'a> {
    /// The type of each exception, as printed.
    pub types: Vec<&'a str>,
    /// From the first exception on, without the logs and source code above it.
    pub text: &'a str,
}

impl<'a> Traceback<'a> {
    pub(super) fn find(output: &'a str) -> Self {
        let mut found = Self { types: Vec::new(), text: output };
        let (mut start, mut in_python_frames) = (0, false);
        for line in output.split_inclusive('\n') {
            if let Some(name) = exception(line.trim_ascii_end(), in_python_frames) {
                if found.types.is_empty() {
                    found.text = &output[start..];
                }
                found.types.push(name);
            }
            in_python_frames = line.starts_with("  File \"") || in_python_frames && line.starts_with(' ');
            start += line.len();
        }
        found
    }
}

/// The type in a line such as `pkg.SomeError: text`, as Python, Node, Java and Ruby print them.
fn exception(line: &str, in_python_frames: bool) -> Option<&str> {
    const LEAD_INS: [&str; 5] = ["Caused by: ", "Exception in thread \"main\" ", "  [cause]: ", "Uncaught ", "["];

    if let Some((_, ruby)) =
        line.strip_suffix(')').filter(|line| line.contains(".rb:")).and_then(|l| l.rsplit_once(" ("))
    {
        return Some(ruby);
    }
    let line = LEAD_INS.iter().find_map(|lead_in| line.strip_prefix(lead_in)).unwrap_or(line);
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$');
    let (name, rest) = line.split_at(line.find(|c| !is_name_char(c)).unwrap_or(line.len()));
    let bare = name.rsplit('.').next()?;
    let is_type = bare.starts_with(|c: char| c.is_ascii_uppercase())
        && !bare.ends_with("Warning")
        && (rest.is_empty() || rest.starts_with(':') || rest.starts_with(" ["));
    // `LedgerClosed:` is a type wherever it stands; `Note:` and `INFO:` are not.
    let has_humps =
        bare.bytes().skip(1).any(|b| b.is_ascii_uppercase()) && bare.bytes().any(|b| b.is_ascii_lowercase());
    (is_type && (in_python_frames || has_humps || bare == "Error" || bare == "Exception")).then_some(name)
}

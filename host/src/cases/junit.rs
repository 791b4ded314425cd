//! Reports as JUnit XML, which CI systems display.

use backstop_driver::terminal::printable;
use backstop_engine::text::queue_allows;

use super::{CaseResult, CaseResults};

impl CaseResults {
    /// The report as a JUnit document. `file` names the file of cases.
    pub fn junit(&self, file: &str) -> String {
        let (policy, file) = (escape(&self.policy), escape(file));
        let counts = format!(r#"tests="{}" failures="{}" errors="0""#, self.cases.len(), self.failures().count());
        let cases: String = self.cases.iter().map(|case| test_case(case, &file)).collect();
        let unreached = match &self.unreached[..] {
            [] => String::new(),
            rules => {
                format!("    <system-out>Rules that no case reached: {}</system-out>\n", escape(&rules.join(", ")))
            }
        };
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites {counts}>
  <testsuite name="{policy}" {counts}>
{cases}{unreached}  </testsuite>
</testsuites>
"#
        )
    }
}

fn test_case(case: &CaseResult, file: &str) -> String {
    let (name, line) = (escape(&case.name), case.line);
    let start = format!(r#"    <testcase name="{name}" classname="{file}" file="{file}" line="{line}""#);
    if case.differences.is_empty() {
        return format!("{start}/>\n");
    }
    let message = escape(&case.differences.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
    let answer = escape(&case.answer);
    format!("{start}>\n      <failure message=\"{message}\">the policy said: {answer}</failure>\n    </testcase>\n")
}

/// SQS allows exactly the characters that XML does.
fn escape(text: &str) -> String {
    let text = printable(text).replace(|c| !queue_allows(c), "\u{FFFD}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

//! A journal or an export is read or refused, however it is damaged.
#![no_main]

use backstop_dlq::{Error, ExportReader, Journals};
use futures_util::FutureExt;

thread_local!(static FILE: tempfile::NamedTempFile = tempfile::NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = FILE.with(|file| file.path().to_owned());
    std::fs::write(&path, bytes).unwrap();
    // Reading a local file never waits.
    let audit = Journals::new("").audit(path.to_str().unwrap(), |_| Ok::<_, Error>(())).now_or_never();
    if let Ok(audit) = audit.unwrap() {
        serde_json::to_string(&audit).unwrap();
    }
    for letter in ExportReader::open(&path).unwrap().map_while(Result::ok) {
        assert!(!letter.id().is_empty());
    }
});

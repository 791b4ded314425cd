//! The last step of `scripts/build-stock`: makes the core module a component and adds the stock rules.
//!
//! The component also records a hash of its sources, by which the tests here tell that it is stale.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use wasm_encoder::{ComponentSection, CustomSection};

const SETTINGS_SECTION: &str = "backstop:settings";
const SOURCES_SECTION: &str = "backstop:sources";
/// What the component's code is built from. The compiler and `stock.toml` only make its settings.
const SOURCES: [&str; 4] = ["wit", "guest/sdk/src", "guest/rules/src", "guest/stock/src"];
const NOT_SOURCES: &str = "guest/rules/src/compile";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [module, output] = arguments.as_slice() else {
        bail!("usage: assemble MODULE OUTPUT; run scripts/build-stock")
    };

    let module = fs::read(module).with_context(|| format!("cannot read {module}"))?;
    let mut component = wit_component::ComponentEncoder::default().module(&module)?.validate(true).encode()?;
    for (name, data) in [(SOURCES_SECTION, sources_hash()?), (SETTINGS_SECTION, backstop_rules::compile("")?)] {
        CustomSection { name: name.into(), data: data.into() }.append_to_component(&mut component);
    }
    fs::write(output, &component).with_context(|| format!("cannot write {output}"))?;
    println!("wrote {output}: {} bytes", component.len());
    Ok(())
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn sources_hash() -> Result<Vec<u8>> {
    let mut hash = Sha256::new();
    for source in SOURCES {
        hash_tree(&root().join(source), &mut hash)?;
    }
    Ok(hash.finalize().to_vec())
}

fn hash_tree(path: &Path, hash: &mut Sha256) -> Result<()> {
    if path.is_dir() && !path.ends_with(NOT_SOURCES) {
        let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        children.sort();
        children.iter().try_for_each(|child| hash_tree(child, hash))?;
    } else if path.extension().is_some_and(|extension| extension == "rs" || extension == "wit") {
        // A Windows checkout has other line ends.
        hash.update(fs::read_to_string(path)?.replace("\r\n", "\n"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CURE: &str = "host/stock.wasm is older than its sources; run scripts/build-stock";

    fn committed() -> Vec<u8> {
        fs::read(root().join("host/stock.wasm")).unwrap()
    }

    fn section(name: &str) -> Option<Vec<u8>> {
        wasmparser::Parser::new(0).parse_all(&committed()).find_map(|payload| match payload.unwrap() {
            wasmparser::Payload::CustomSection(section) if section.name() == name => Some(section.data().to_vec()),
            _ => None,
        })
    }

    #[test]
    fn the_committed_code_is_built_from_these_sources() {
        assert!(section(SOURCES_SECTION) == Some(sources_hash().unwrap()), "{CURE}");
    }

    #[test]
    fn the_committed_settings_are_these_stock_rules() {
        assert!(section(SETTINGS_SECTION) == Some(backstop_rules::compile("").unwrap()), "{CURE}");
    }

    #[test]
    fn the_committed_component_names_no_directory_of_the_machine_that_built_it() {
        let text = String::from_utf8_lossy(&committed()).into_owned();
        for directory in ["/home/", "/root/", "/Users/", "/tmp/", ".cargo", "registry/src"] {
            assert!(!text.contains(directory), "it holds {directory}");
        }
    }
}

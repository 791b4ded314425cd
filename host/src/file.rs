//! A policy file: a component, and Backstop's own top-level custom sections. This is a stored format.

use sha2::{Digest, Sha256};
use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::{BinaryReader, ComponentExportSectionReader, ComponentImportSectionReader, Parser};

use backstop_driver::terminal::printable;

use crate::{LoadError, MAX_FILE_BYTES};

/// The stock policy: the rules evaluator, with the stock rules as its settings.
pub static STOCK_WASM: &[u8] = include_bytes!("../stock.wasm");

pub(crate) const PACKAGE: &str = "backstop:policy";
pub(crate) const CONTRACT: &str = "1.0.0";

pub(crate) const SETTINGS: &str = "backstop:settings";
pub(crate) const SIGNATURE: &str = "backstop:signature";

const HEADER_BYTES: usize = 8;
/// Real components have a few hundred.
const MAX_SECTIONS: usize = 100_000;
const CUSTOM_SECTION: u8 = 0;
const IMPORT_SECTION: u8 = 10;
const EXPORT_SECTION: u8 = 11;

/// A copy of `wasm` that passes `settings` to its `configure`. Earlier settings and any signature go.
pub fn with_settings(wasm: &[u8], settings: &[u8]) -> Result<Vec<u8>, LoadError> {
    Ok(PolicyFile::parse(wasm)?.with_section(SETTINGS, settings))
}

struct Section<'a> {
    id: u8,
    /// Empty unless it is a custom section.
    name: &'a str,
    data: &'a [u8],
    /// With its id, size and name.
    whole: &'a [u8],
}

/// A component, split into its top-level sections. Their contents are not yet checked.
pub(crate) struct PolicyFile<'a> {
    bytes: &'a [u8],
    sections: Vec<Section<'a>>,
}

impl<'a> PolicyFile<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, LoadError> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(LoadError::TooLarge);
        }
        if !Parser::is_component(bytes) {
            return Err(if Parser::is_core_wasm(bytes) { LoadError::CoreModule } else { LoadError::NotWasm });
        }
        let mut reader = BinaryReader::new(&bytes[HEADER_BYTES..], HEADER_BYTES);
        let mut sections = Vec::new();
        while !reader.eof() {
            if sections.len() == MAX_SECTIONS {
                return Err(LoadError::Invalid(format!("it has over {MAX_SECTIONS} sections")));
            }
            sections.push(read_section(bytes, &mut reader).map_err(|_| LoadError::Truncated)?);
        }
        Ok(Self { bytes, sections })
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The contents of a custom section.
    pub(crate) fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.sections.iter().rfind(|section| section.name == name).map(|section| section.data)
    }

    /// The file with a custom section set, and without the signature that this would break.
    pub(crate) fn with_section(&self, name: &str, data: &[u8]) -> Vec<u8> {
        let mut bytes = self.parts_without([name, SIGNATURE]).collect::<Vec<_>>().concat();
        CustomSection { name: name.into(), data: data.into() }.append_to_component(&mut bytes);
        bytes
    }

    /// The SHA-256 of all but the signature, so that signing does not make a new version.
    pub(crate) fn hash(&self) -> [u8; 32] {
        self.parts_without([SIGNATURE]).fold(Sha256::new(), Digest::chain_update).finalize().into()
    }

    /// Whether it differs from the stock policy in nothing but its settings.
    pub(crate) fn has_stock_code(&self) -> bool {
        PolicyFile::parse(STOCK_WASM)
            .is_ok_and(|stock| stock.parts_without([SETTINGS, SIGNATURE]).eq(self.parts_without([SETTINGS, SIGNATURE])))
    }

    /// Refuses imports and other versions of the contract, before seconds are spent compiling.
    pub(crate) fn check_contract(&self) -> Result<(), LoadError> {
        let sections = |id| self.sections.iter().filter(move |s| s.id == id).map(|s| BinaryReader::new(s.data, 0));
        for reader in sections(IMPORT_SECTION) {
            let imports = ComponentImportSectionReader::new(reader).map_err(LoadError::invalid)?;
            if let Some(import) = imports.into_iter().next() {
                return Err(LoadError::Import(printable(import.map_err(LoadError::invalid)?.name.name).into()));
            }
        }
        for reader in sections(EXPORT_SECTION) {
            for export in ComponentExportSectionReader::new(reader).map_err(LoadError::invalid)? {
                let name = export.map_err(LoadError::invalid)?.name.name;
                let version = name.split_once('@').map_or("", |(_, version)| version);
                if name.split('/').next() == Some(PACKAGE) && version.split('.').next() != CONTRACT.split('.').next() {
                    return Err(LoadError::WrongContract(printable(name).into()));
                }
            }
        }
        Ok(())
    }

    fn parts_without<const N: usize>(&self, names: [&str; N]) -> impl Iterator<Item = &'a [u8]> {
        let kept = self.sections.iter().filter(move |section| !names.contains(&section.name));
        std::iter::once(&self.bytes[..HEADER_BYTES]).chain(kept.map(|section| section.whole))
    }
}

fn read_section<'a>(bytes: &'a [u8], reader: &mut BinaryReader<'a>) -> wasmparser::Result<Section<'a>> {
    let start = reader.original_position();
    let id = reader.read_u8()?;
    let mut contents = reader.read_reader()?;
    let name = if id == CUSTOM_SECTION { contents.read_string()? } else { "" };
    let end = reader.original_position();
    Ok(Section { id, name, data: &bytes[contents.original_position()..end], whole: &bytes[start..end] })
}

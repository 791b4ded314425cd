//! Ids for logs. A message's first id comes from its context, which any producer can forge.

use super::strike_credentials;
use crate::Message;

impl Message {
    /// Its first id, or its present one if the first looks forged.
    pub fn id_for_logs(&self) -> &str {
        if self.could_be_id(self.id()) { self.id() } else { &self.delivery.id }
    }

    /// Whether a queue could have made `id`: it is a UUID, or is built as this delivery's own id is,
    /// and it is no part of the message.
    pub fn could_be_id(&self, id: &str) -> bool {
        let content = self.content();
        let attributes = content.attributes.values().filter_map(|attribute| attribute.as_text());
        let mut texts = attributes.chain([&*content.body]).chain(content.group.as_deref());
        let is_well_formed = || is_uuid(id) || (signs(id).eq(signs(&self.delivery.id)) && strike_credentials(id) == id);
        id == self.delivery.id || (is_well_formed() && !texts.any(|text| text.contains(id)))
    }
}

fn is_uuid(id: &str) -> bool {
    id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

fn signs(id: &str) -> impl Iterator<Item = char> {
    id.chars().filter(|c| !c.is_ascii_alphanumeric())
}

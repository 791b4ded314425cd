//! DynamoDB's reads and conditional writes, as far as a shared guard uses them.

use std::collections::BTreeMap;

use backstop_driver::{Error, Result};
use serde_json::{Value, json};

use super::unsupported;

const LARGEST_ITEM: usize = 400 << 10;

/// Items by their partition key.
#[derive(Default)]
pub(super) struct Table(BTreeMap<String, Value>);

impl Table {
    pub(super) fn answer(&mut self, operation: &str, input: &Value) -> Result<Value> {
        match operation {
            "GetItem" => {
                Ok(self.0.get(&input["Key"]["pk"].to_string()).map_or(json!({}), |item| json!({ "Item": item })))
            }
            "PutItem" if input["Item"].to_string().len() > LARGEST_ITEM => {
                Err(Error::Invalid("ValidationException: Item size has exceeded the maximum allowed size".into()))
            }
            "PutItem" => {
                let key = input["Item"]["pk"].to_string();
                let stored = self.0.get(&key).map(|item| &item["value"]);
                let holds = match input["ConditionExpression"].as_str() {
                    Some("attribute_not_exists(#value)") => stored.is_none(),
                    Some("#value = :value") => stored == Some(&input["ExpressionAttributeValues"][":value"]),
                    _ => return Err(unsupported("that condition")),
                };
                if !holds {
                    return Err(Error::Invalid(
                        "ConditionalCheckFailedException: The conditional request failed".into(),
                    ));
                }
                self.0.insert(key, input["Item"].clone());
                Ok(json!({}))
            }
            _ => Err(unsupported(operation)),
        }
    }
}

//! What a user says of a sheet, where its titles mislead.

use std::str::FromStr;

use ibscope_common::text::nearest;
use serde::Deserialize;

/// What a column is taken for. The first of each pair is the `from` end's.
pub(super) const ROLES: [&str; 14] = [
    "from",
    "to",
    "from_guid",
    "to_guid",
    "from_adapter",
    "to_adapter",
    "from_port",
    "to_port",
    "from_rack",
    "to_rack",
    "from_unit",
    "to_unit",
    "cable",
    "rate",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SheetOptions {
    pub columns: ColumnChoices,
    /// The devices that a host's adapters 1, 2 and so on are.
    pub adapters: Vec<String>,
}

/// Each role with its column's title, or its number from 1, or `none`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ColumnChoices(pub(super) Vec<(&'static str, String)>);

impl FromStr for ColumnChoices {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let choice = |item: &str| {
            let (role, column) =
                item.split_once('=').ok_or_else(|| format!("{item:?} is not ROLE=COLUMN, as in from_port=3"))?;
            let typed = role.trim().to_lowercase().replace('-', "_");
            let unknown =
                || format!("there is no role {typed:?}; the nearest is {}", nearest(&typed, ROLES).unwrap_or_default());
            Ok((ROLES.into_iter().find(|&role| role == typed).ok_or_else(unknown)?, column.trim().to_owned()))
        };
        typed.split(',').filter(|item| !item.trim().is_empty()).map(choice).collect::<Result<_, _>>().map(Self)
    }
}

impl TryFrom<String> for ColumnChoices {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        typed.parse()
    }
}

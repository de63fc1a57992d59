//! What the kinds of events and of problems have in common: a name each, and room for those of a later version.

use std::fmt;

/// The name of a kind that this version does not know. It is kept inline, so that kinds stay `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KindName([u8; Self::MAX_BYTES]);

impl KindName {
    const MAX_BYTES: usize = 31;

    /// Anything but letters, digits and `_` becomes `_`, and a longer name is cut.
    pub fn new(name: &str) -> Self {
        let mut bytes = [0; Self::MAX_BYTES];
        for (kept, byte) in bytes.iter_mut().zip(name.bytes()) {
            *kept = if byte.is_ascii_alphanumeric() { byte } else { b'_' };
        }
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Debug for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// Defines an enum from its variants and their names, and adds `Other`. What a person types must be
/// a known name, and so must a setting. A field that may come from a later version uses `read_any`.
macro_rules! kinds {
    ($(#[$about:meta])* $kind:ident { $($(#[$attribute:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize, clap::ValueEnum)]
        #[value(rename_all = "snake_case")]
        pub enum $kind {
            $($(#[$attribute])* #[serde(rename = $name)] $variant,)*
            /// One that a later version has added.
            #[serde(skip)]
            #[value(skip)]
            Other($crate::model::KindName),
        }

        impl $kind {
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name.as_str(),
                }
            }

            pub fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    other => Self::Other($crate::model::KindName::new(other)),
                }
            }

            fn read_any<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer).map(|name| Self::from_name(&name))
            }
        }

        impl serde::Serialize for $kind {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl utoipa::ToSchema for $kind {}

        impl utoipa::PartialSchema for $kind {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                let text = utoipa::openapi::ObjectBuilder::new().schema_type(utoipa::openapi::Type::String);
                text.enum_values(Some([$($name),*])).description(Some("Later versions may add kinds.")).into()
            }
        }
    };
}

pub(super) use kinds;

/// Implements serde for a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse()
                    .map_err(|error: $crate::BadInput| serde::de::Error::custom(error.inline()))
            }
        }
    };
}

/// Defines an enum with one word for each case: the same in files, flags, the ledger and reports.
macro_rules! words {
    (
        $(#[$meta:meta])*
        $type:ident as $kind:literal { $($(#[$case_meta:meta])* $case:ident = $word:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
        pub enum $type { $($(#[$case_meta])* #[schemars(rename = $word)] $case,)+ }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$case),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$case => $word,)+ }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::BadInput;

            fn from_str(given: &str) -> Result<Self, Self::Err> {
                $crate::input::pick($kind, given, Self::ALL, |case| case.as_str()).copied()
            }
        }

        $crate::serde_as_text!($type);
    };
}

pub(crate) use {serde_as_text, words};

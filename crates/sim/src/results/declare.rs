//! The macros that declare results.

/// Declares structs that are plain, serialisable figures.
#[macro_export]
#[doc(hidden)]
macro_rules! records {
    ($($record:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
        $record
    )*};
}

/// Declares a struct of like quantities that can be listed by name and summed.
#[macro_export]
#[doc(hidden)]
macro_rules! breakdown {
    ($(#[$doc:meta])* $name:ident: $type:ty { $($(#[$field_doc:meta])* $field:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl $name {
            /// Each part with its name, in a fixed order.
            pub fn parts(&self) -> Vec<(&'static str, $type)> {
                vec![$((stringify!($field), self.$field)),*]
            }

            /// The sum of its parts.
            pub fn total(&self) -> $type {
                [$(self.$field),*].into_iter().sum()
            }

            /// With `change` applied to each part.
            #[must_use]
            pub fn map(self, change: impl Fn($type) -> $type) -> Self {
                Self { $($field: change(self.$field),)* }
            }
        }

        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

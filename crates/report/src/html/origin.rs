//! Where a page's result came from.

use maud::{Markup, html};
use serde_json::{Map, Value};

use super::{Cell, Page, Table};
use crate::text::settings;
use warpclock_sim::origin::{Origin, hardware_keys};

impl Page {
    /// Adds the section that says what the result was made from.
    pub fn origin(self, origin: &Origin) -> Self {
        if origin.version.is_empty() {
            return self;
        }
        let guide =
            "What this result was made from. Give its JSON to warpclock run --like to repeat its settings.";
        let others = origin.others.iter().map(|other| {
            html! { details { summary { "Also " code { (other.trace) } " on " (other.base) } (describe(other, false)) } }
        });
        self.section("Origin", guide, html! { (describe(origin, true)) @for other in others { (other) } })
    }
}

/// The GPU's name with its changed keys, for a subtitle: `h100-sxm with l2.size_mib=5`.
pub(super) fn changed(name: &str, origin: &Origin) -> String {
    match origin.changes.len() {
        0 => name.into(),
        1..=4 => format!("{name} with {}", settings(&origin.changes)),
        many => format!("{name}, which is {} with {many} keys changed", origin.base),
    }
}

fn describe(origin: &Origin, every_key: bool) -> Markup {
    let or_none = |keys: &Map<String, Value>| if keys.is_empty() { "none".into() } else { settings(keys) };
    let mut options = origin.options.clone();
    options.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
    let model = if origin.model.is_empty() { "not recorded" } else { &origin.model };
    html! {
        dl.facts {
            dt { "Release" } dd { "warpclock " (origin.version) ", model " (model) }
            dt { "Trace" } dd { code { (origin.trace) } }
            @if let Some(gpu) = &origin.gpu {
                dt { "Options" } dd { code { (or_none(&options)) } }
                dt { "GPU" } dd { (gpu.name) ": " (gpu.description) }
                dt { "Changes to " (origin.base) } dd { code { (or_none(&origin.changes)) } }
            }
        }
        @if let Some(gpu) = origin.gpu.as_ref().filter(|_| every_key) {
            @let row = |(key, value): (String, Value)| [Cell::name(key), Cell::text(value.to_string())];
            details {
                summary { "Every key of the GPU" }
                (Table::new(["Key", "Value"], hardware_keys(gpu).into_iter().map(row)))
            }
        }
    }
}

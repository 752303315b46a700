//! GPU descriptions as TOML files.

use std::path::Path;

use serde::Deserialize;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};
use toml::{Spanned, Value};

use super::Gpu;
use super::edit::Draft;
use super::stored::{nearest_preset, required_keys};
use warpclock_base::files::read_text;
use warpclock_base::{Error, Result};

/// The key that names the preset from which a file takes whatever it leaves out.
const BASE: &str = "base";
/// The preset that has every key, and the one that is validated.
const ROOT: &str = "h100-sxm";
/// The largest description file; a complete one has about 4 KiB.
const MAX_FILE_BYTES: u64 = 1 << 20;

impl Gpu {
    /// A preset by its name, or a description from its file. A copy of a preset whose figures have been
    /// edited is not validated, and is named after its file.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Self> {
        let path = name_or_path.as_ref();
        let name = path.to_string_lossy();
        let is_path = || path.extension().is_some() || path.components().count() > 1 || path.is_file();
        if Self::preset_source(&name).is_err() && is_path() {
            Self::from_toml(&read_text(path, MAX_FILE_BYTES)?, path)?.without_borrowed_labels(path)
        } else {
            Self::preset(&name)
        }
    }

    /// Drops the labels that came with a copy of a preset, if its figures are no longer that preset's.
    fn without_borrowed_labels(mut self, path: &Path) -> Result<Self> {
        let has_preset_name = Self::preset_source(&self.name).is_ok();
        let preset = Self::preset(if has_preset_name { &self.name } else { ROOT })?;
        let (name, description) = (self.name.clone(), self.description.clone());
        let has_description = description == preset.description;
        let based_on = format!("Based on {}", preset.name);
        if (has_preset_name || has_description)
            && self != (Self { name, description, validated: self.validated, ..preset })
        {
            self.validated = false;
            if has_preset_name {
                self.name = stem(path);
            }
            if has_description {
                self.description = based_on;
            }
        }
        Ok(self)
    }

    /// Reads a description. It gives every key, or `base = "PRESET"` and the keys that differ.
    /// Messages name `path`, whose stem is also the default name.
    pub fn from_toml(text: &str, path: impl AsRef<Path>) -> Result<Self> {
        let file = File { text, path: path.as_ref() };
        let table = DeTable::parse(text).map_err(|error| file.toml_error(&error))?;
        // The root preset defines the keys that every other file is checked against.
        if text == Self::preset_source(ROOT)? {
            return Self::deserialize(Deserializer::from(table)).map_err(|error| file.toml_error(&error));
        }
        file.apply(table.into_inner())
    }

    /// The whole description as a file. It names a base, so that it also loads in a release with more keys.
    pub fn to_toml(&self) -> String {
        let base = nearest_preset(&self.name, self.architecture);
        format!("{BASE} = \"{base}\"\n{}", Draft::new(self).table())
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

struct File<'a> {
    text: &'a str,
    path: &'a Path,
}

impl File<'_> {
    fn apply(&self, mut table: DeTable) -> Result<Gpu> {
        let named_base = table.remove(BASE);
        let mut base = match &named_base {
            None => {
                let text = |key| table.get(key).map(|value| value.get_ref());
                let name = text("name").and_then(DeValue::as_str).unwrap_or_default();
                let architecture = text("architecture").and_then(|it| it.as_integer()?.as_str().parse().ok());
                Gpu::preset(architecture.map_or(ROOT, |number| nearest_preset(name, number)))?
            }
            Some(base) => {
                let fault = |cause: String| self.error(base.span().start, cause);
                let name =
                    base.get_ref().as_str().ok_or_else(|| fault("`base` must name a preset".into()))?;
                Gpu::preset(name).map_err(|error| fault(error.to_string()))?
            }
        };
        base.description = format!("Based on {}", base.name);
        base.name = stem(self.path);
        base.validated = false;
        let mut draft = Draft::new(&base);
        for (key, value) in table {
            self.put(&mut draft, key.get_ref(), value)?;
        }
        if let Some(key) = required_keys().find(|key| named_base.is_none() && !draft.is_given(key)) {
            let fix = format!(
                "give it, or start with `{BASE} = \"{ROOT}\"` to take what is left out from a preset"
            );
            return Err(Error::file(self.path, format!("`{key}` is missing: {fix}")));
        }
        draft.finish().map_err(|cause| Error::file(self.path, cause))
    }

    fn put(&self, draft: &mut Draft, key: &str, value: Spanned<DeValue>) -> Result<()> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(section) => section
                .into_iter()
                .try_for_each(|(name, value)| self.put(draft, &format!("{key}.{}", name.get_ref()), value)),
            value => {
                let value = Value::deserialize(ValueDeserializer::from(Spanned::new(span.clone(), value)));
                let value = value.map_err(|error| self.toml_error(&error))?;
                draft.put(key, value).map_err(|cause| self.error(span.start, cause))
            }
        }
    }

    fn toml_error(&self, error: &toml::de::Error) -> Error {
        self.error(error.span().map_or(0, |span| span.start), error.message().into())
    }

    fn error(&self, offset: usize, cause: String) -> Error {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Error::at(self.path, line as u64, cause)
    }
}

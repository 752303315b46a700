//! The frame of a report: a header, sections, and the style and script inside the file.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

/// Nothing may be fetched or sent, whatever the page came to contain.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// A report. [`Page::finish`] gives its file.
///
/// ```
/// use warpclock_report::html::{Page, tiles};
///
/// let page = Page::new("run", "a <trace>", "H100 SXM")
///     .summary("Memory is the bottleneck.")
///     .block(tiles([("Cycles", "1,234".to_string())]))
///     .finish();
/// assert!(page.contains("a &lt;trace&gt;"));
/// ```
#[derive(Debug)]
pub struct Page {
    command: &'static str,
    title: String,
    subtitle: String,
    headings: Vec<&'static str>,
    body: String,
}

impl Page {
    /// An empty report from the subcommand `command`.
    pub fn new(command: &'static str, title: impl Into<String>, subtitle: impl Into<String>) -> Self {
        let (title, subtitle) = (title.into(), subtitle.into());
        Self { command, title, subtitle, headings: Vec::new(), body: String::new() }
    }

    /// Adds the finding that a reader should leave with.
    pub fn summary(self, text: impl Render) -> Self {
        self.block(html! { p.summary { (text) } })
    }

    /// Adds a caveat for each of `texts`.
    pub fn warnings(self, texts: impl IntoIterator<Item = impl Render>) -> Self {
        let texts = Vec::from_iter(texts);
        self.block(html! { @if !texts.is_empty() { ul.warning { @for text in texts { li { (text) } } } } })
    }

    /// Adds content without a heading.
    pub fn block(mut self, content: Markup) -> Self {
        self.body += &content.0;
        self
    }

    /// Adds a section, with a line on how to read it, and lists it at the top of the page.
    pub fn section(mut self, heading: &'static str, guide: &str, content: Markup) -> Self {
        self.headings.push(heading);
        self.block(html! {
            section #(anchor(heading)) {
                h2 { (heading) }
                @if !guide.is_empty() { p.guide { (guide) } }
                (content)
            }
        })
    }

    /// The whole file.
    pub fn finish(self) -> String {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (self.title) " · warpclock " (self.command) }
                    style { (PreEscaped(super::chart::STYLE)) (PreEscaped(include_str!("page.css"))) }
                    noscript { style { "tr[hidden] { display: table-row }" } }
                }
                body {
                    header {
                        p.brand { "warpclock " (self.command) }
                        h1 { (self.title) }
                        p.guide { (self.subtitle) }
                        nav { @for heading in &self.headings { a href={ "#" (anchor(heading)) } { (heading) } } }
                    }
                    main { (PreEscaped(&self.body)) }
                    footer { "warpclock " (env!("CARGO_PKG_VERSION")) }
                    script { (PreEscaped(include_str!("page.js"))) }
                }
            }
        }
        .into_string()
    }
}

fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-")
}

/// A row of headline figures: each a label and a value.
pub fn tiles<'a>(figures: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { dl.tiles { @for (label, value) in figures { div { dt { (label) } dd { (value) } } } } }
}

/// A chart or a table under a caption.
pub fn figure(caption: &str, content: impl Render) -> Markup {
    html! { figure { figcaption { (caption) } (content) } }
}

/// Figures side by side, where the window is wide enough.
pub fn figures(items: impl IntoIterator<Item = Markup>) -> Markup {
    html! { .figures { @for item in items { (item) } } }
}

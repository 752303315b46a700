//! The clustered copy of a kernel, and its launcher.
//!
//! The kernel's code, with the device functions that it needs, becomes members of a structure whose own
//! members hide `blockIdx` and the other built-in variables. So the code stays as it was written, an early
//! `return` only leaves the member, and a small new kernel decides which blocks it is run as.

use crate::choose::Plan;
use crate::patterns::{NAMESPACE, Pattern, Table};
use crate::source::{Edit, Span};
use crate::syntax::{Function, Program};

pub struct Copy<'a> {
    program: &'a Program<'a>,
    kernel: &'a Function<'a>,
    plan: &'a Plan,
    suffix: &'a str,
    /// `template <…>` on a line of its own, or nothing.
    header: String,
    /// `<T, N>`, or nothing.
    instance: String,
    /// The parameters as declared, and their names; each after a comma.
    parameters: String,
    arguments: String,
}

impl<'a> Copy<'a> {
    pub fn new(program: &'a Program<'a>, kernel: &'a Function<'a>, plan: &'a Plan, suffix: &'a str) -> Self {
        let source = program.source;
        let [templates, names] = kernel
            .names()
            .unwrap_or_default()
            .map(|names| names.iter().map(|&it| source.text(it)).collect::<Vec<_>>());
        let list = kernel.parameter_list();
        let edits = source
            .find(list, &["__grid_constant__"])
            .into_iter()
            .map(|span| Edit::Replace(span, String::new()));
        let declared =
            source.copy(Span { start: list.start + 1, end: list.end - 1 }, &edits.collect::<Vec<_>>());
        Self {
            program,
            kernel,
            plan,
            suffix,
            header: kernel
                .template_list()
                .map(|list| format!("template {}\n", source.copy(list, &[])))
                .unwrap_or_default(),
            instance: if templates.is_empty() {
                String::new()
            } else {
                format!("<{}>", templates.join(", "))
            },
            parameters: if names.is_empty() { String::new() } else { format!(", {declared}") },
            arguments: names.iter().map(|name| format!(", {name}")).collect(),
        }
    }

    fn name(&self, role: &str) -> String {
        format!("{}_{role}{}", self.kernel.name, self.suffix)
    }

    pub fn launcher(&self) -> String {
        self.name("cluster_launch")
    }

    fn signature(&self) -> String {
        format!(
            "{}static void {}({NAMESPACE}::Shape wc_shape{})",
            self.header,
            self.launcher(),
            self.parameters
        )
    }

    /// The launcher's prototype, to follow the kernel's.
    pub fn declaration(&self, prototype: &Function) -> String {
        with_cpp_linkage(prototype, format!("\n{};", self.signature()))
    }

    /// What follows the kernel.
    pub fn definitions(&self) -> String {
        let (name, size) = (&self.kernel.name, self.plan.scheme.size);
        let title = format!(
            "// Written by `warpclock clusterize`: {name} for clusters of {size} blocks. Run it again if {name} changes."
        );
        with_cpp_linkage(
            self.kernel,
            format!("\n\n{title}\n{}\n\n{}\n\n{}", self.structure(), self.wrapper(), self.launch()),
        )
    }

    fn tables(&self) -> &[Table] {
        if let Pattern::Tables(tables) = &self.plan.pattern { tables } else { &[] }
    }

    /// `each` for every table's number, joined.
    fn for_tables(&self, separator: &str, each: impl Fn(usize) -> String) -> String {
        (0..self.tables().len()).map(each).collect::<Vec<_>>().join(separator)
    }

    fn structure(&self) -> String {
        let source = self.program.source;
        let (header, members) = match self.tables() {
            [] => (
                String::new(),
                format!("  {NAMESPACE}::Cluster<{}, {}> wc_cluster;", self.plan.scheme.size, self.plan.axis),
            ),
            _ => (
                format!("template <{}>\n", self.for_tables(", ", |at| format!("class wc_Table{at}"))),
                self.for_tables("\n", |at| format!("  wc_Table{at} wc_table{at};")),
            ),
        };
        let mut text = format!(
            "{header}struct {} : {NAMESPACE}::HiddenBuiltIns {{\n{members}\n",
            self.name("cluster_code")
        );
        for helper in self.plan.helpers.iter().map(|&index| &self.program.functions[index]) {
            let dropped = source.find(helper.head(), &["static", "extern", "__host__"]);
            let edits = dropped
                .into_iter()
                .map(|span| Edit::Replace(span, String::new()))
                .chain(self.plan.edits.iter().cloned());
            text += &format!("\n{}\n", source.copy(helper.span, &edits.collect::<Vec<_>>()));
        }
        let (parameters, body) =
            (self.parameters.trim_start_matches(", "), source.copy(self.kernel.body(), &self.plan.edits));
        text + &format!("\n{}__device__ __forceinline__ void wc_run({parameters}) {body}\n}};", self.header)
    }

    fn wrapper(&self) -> String {
        let (scheme, code) = (&self.plan.scheme, self.name("cluster_code"));
        let own_bounds =
            self.kernel.launch_bounds().map(|bounds| self.program.source.copy(bounds, &[]) + " ");
        let bounds =
            if scheme.packs { "__launch_bounds__(1024) ".into() } else { own_bounds.unwrap_or_default() };
        let keyword = if self.instance.is_empty() { "" } else { "template " };
        let run =
            format!("wc_code.{keyword}wc_run{}({});", self.instance, self.arguments.trim_start_matches(", "));
        let mut lines = Vec::new();
        let mut offset = 0;
        for (at, (table, layout)) in self.tables().iter().zip(&scheme.layouts).enumerate() {
            let shape = format!(
                "{NAMESPACE}::{:?}, {}, {}, {}",
                table.combine, scheme.size, layout.slice, layout.spread
            );
            lines.push(format!(
                "auto wc_table{at} = {NAMESPACE}::table<{shape}>({}, wc_grid.shared + {offset});",
                table.base
            ));
            offset += layout.bytes;
        }
        if self.tables().is_empty() {
            lines.extend([
                format!("{code} wc_code;"),
                format!("if (wc_code.wc_cluster.enter(wc_grid, wc_code)) {run}"),
            ]);
        } else {
            let spread = scheme.layouts.iter().any(|layout| layout.spread);
            lines.extend([
                format!("{code}<{}> wc_code;", self.for_tables(", ", |at| format!("decltype(wc_table{at})"))),
                self.for_tables("\n  ", |at| {
                    format!("wc_code.wc_table{at} = wc_table{at};\n  wc_table{at}.clear();")
                }),
                if spread { format!("{NAMESPACE}::barrier();") } else { "__syncthreads();".into() },
                format!("{NAMESPACE}::each_block<{}>(wc_grid, wc_code, [&] {{ {run} }});", scheme.packs),
                format!("{NAMESPACE}::barrier();"),
                self.for_tables("\n  ", |at| format!("wc_table{at}.flush();")),
            ]);
            lines.extend(
                scheme
                    .layouts
                    .iter()
                    .any(|layout| !layout.spread)
                    .then(|| format!("{NAMESPACE}::light_barrier();")),
            );
        }
        let (name, body) = (self.name("clustered"), lines.join("\n  "));
        format!(
            "{}static __global__ void {bounds}{name}({NAMESPACE}::Grid wc_grid{}) {{\n  {body}\n}}",
            self.header, self.parameters
        )
    }

    fn launch(&self) -> String {
        let (scheme, guard) = (&self.plan.scheme, &self.plan.guard);
        let flags =
            [("Loops", !self.tables().is_empty()), ("Packs", scheme.packs), ("Shrinks", scheme.shrinks)];
        let flags: Vec<_> =
            flags.iter().filter(|(_, set)| *set).map(|(flag, _)| format!("{NAMESPACE}::{flag}")).collect();
        let flags = if flags.is_empty() { "0".into() } else { flags.join(" | ") };
        let mut tests = String::new();
        if !guard.parameters.is_empty() {
            tests += &format!("1.0 * {} >= {} && ", guard.parameters.join(" * "), guard.product);
        }
        if guard.blocks > 1 {
            tests += &format!("wc_shape.blocks() >= {} && ", guard.blocks);
        }
        let (instance, arguments) = (&self.instance, &self.arguments);
        let lines = [
            format!("static thread_local {NAMESPACE}::Fit wc_fit;"),
            format!(
                "const {NAMESPACE}::Plan wc_plan = {{{}, {}, {flags}, {}, {}}};",
                scheme.size,
                self.plan.axis,
                scheme.bytes(),
                scheme.bytes_per_thread
            ),
            format!(
                "if ({tests}{NAMESPACE}::launch({}{instance}, wc_fit, wc_plan, wc_shape{arguments})) return;",
                self.name("clustered")
            ),
            format!(
                "{}{instance}<<<wc_shape.grid, wc_shape.block, wc_shape.shared, wc_shape.stream>>>({});",
                self.kernel.name,
                arguments.trim_start_matches(", ")
            ),
        ];
        format!("{} {{\n  {}\n}}", self.signature(), lines.join("\n  "))
    }
}

/// Templates cannot stand in an `extern "C"` block.
fn with_cpp_linkage(beside: &Function, text: String) -> String {
    if beside.c_linkage { format!("\nextern \"C++\" {{{text}\n}}") } else { text }
}

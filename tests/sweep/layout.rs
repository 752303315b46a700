//! The pages in a browser, on a laptop and on a phone: what can be read, followed and saved.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::trace::{GLOBAL, Kernel, load, streaming};
use crate::common::{Scratch, assert_contains};
use crate::pages::{launch, run_page};
use crate::{browser, two_traces};

/// Whatever is too small, cut off, empty or wider than the page.
const FLAWS: &str = r#"
    $$("details").forEach((part) => (part.open = true));
    const flaws = document.documentElement.scrollWidth > innerWidth ? ["the page is too wide"] : [];
    const plots = $$(".plot").filter((plot) => plot.getBoundingClientRect().width > 0);
    if (plots.length !== $$(".sizes").length) flaws.push("a plot is shown at no size, or at two");
    for (const plot of plots) {
        const box = plot.getBoundingClientRect();
        if (box.width / plot.viewBox.baseVal.width < 0.85) flaws.push(`${plot.ariaLabel} is shrunk`);
        if (!plot.querySelector(".data :is(path, circle, rect)")) flaws.push(`${plot.ariaLabel} is empty`);
        for (const text of plot.querySelectorAll("text")) {
            const own = text.getBoundingClientRect();
            const out = Math.max(box.left - own.left, own.right - box.right, box.top - own.top, own.bottom - box.bottom);
            if (out > 0.5) flaws.push(`${text.textContent} is clipped`);
        }
    }
    return [plots.length > 0, flaws];"#;

fn long_name(ending: &str) -> String {
    format!("vectorized_elementwise_kernel<4, binary::Functor<float, float, float, {ending}>>")
}

/// Traces with long names, of which one reuses its lines.
fn awkward() -> Scratch {
    let scratch = Scratch::new();
    let reads = |_, _| (0..2400).map(|step| load(4, 2, GLOBAL + 128 * (step % 600))).collect();
    let reuser = Kernel { period: 8, ..Kernel::new(&long_name("Add"), 1, 1, reads) };
    scratch
        .trace("a-trace-with-a-name-that-goes-on-and-on-and-on", &[reuser, streaming(&long_name("Mul"), 8)]);
    scratch.trace("b", &[streaming("third", 20)]);
    scratch
}

#[test]
#[ignore = "needs chromium"]
fn plots_are_legible_whole_and_not_empty_at_1280_and_390_pixels() {
    let scratch = awkward();
    let trace = "a-trace-with-a-name-that-goes-on-and-on-and-on";
    let sweep = format!(
        "sweep {trace} b --vary sm.scheduler=oldest,youngest,highest-slot,round-robin --vary l2.ways=8,16"
    );
    for command in [format!("run {trace}"), format!("cache {trace} --set l1.size_kib=64"), sweep] {
        let page = scratch.ok(&format!("{command} --html -"));
        for width in [1280, 390] {
            assert_eq!(browser::evaluate_at(width, &page, FLAWS), json!([true, []]), "{command} at {width}");
        }
    }
}

#[test]
#[ignore = "needs chromium"]
fn any_row_leads_to_its_kernel_and_peaks_and_cut_names_say_whose_they_are() {
    let name = |id: usize| if id > 398 { long_name(["Add", "Mul"][id - 399]) } else { format!("k{id}_") };
    let page = run_page((1..=400).map(|id| launch(id, &name(id))).collect());
    let script = r##"
        const pick = (wanted) => {
            $("#kernels input").value = wanted;
            $("#kernels input").dispatchEvent(new Event("input"));
            $("#kernels tbody td:last-child").click();
        };
        const names = $$("#kernels td.name").slice(0, 2).map((cell) => cell.textContent);
        pick("k300_");
        pick("k7_");
        return [names, $$("details[open] summary code").map((code) => code.textContent),
            $$("#launches td.name").map((cell) => cell.textContent), $("#activity .band title").textContent];"##;
    let names = ["vectorized_eleme…Mul>>", "vectorized_eleme…Add>>"];
    assert_eq!(browser::evaluate(&page, script), json!([names, ["k300_"], ["k7_"], "Launch 1: k1_"]));
}

#[test]
#[ignore = "needs chromium"]
fn after_leaving_and_coming_back_the_filter_and_the_rows_agree() {
    let page = run_page((1..=60).map(|id| launch(id, &format!("k{id}_"))).collect());
    let script = r##"
        if (window.name !== "back") {
            window.name = "back";
            $("#launches input").value = "k42_";
            for (const kind of ["input", "change"]) $("#launches input").dispatchEvent(new Event(kind));
            location.href = "away.html";
            await new Promise(() => {});
        }
        return [$("#launches input").value, $$("#launches td.name").map((cell) => cell.textContent)];"##;
    assert_eq!(browser::evaluate(&page, script), json!(["k42_", ["k42_"]]));
}

#[test]
fn lines_with_the_same_values_take_turns() {
    let scratch = two_traces();
    scratch.ok("sweep b --vary sm.count=1,4 --vary l2.ways=8,16 --plots plots");
    let plot = scratch.read("plots/speedup-sm.count.svg");
    assert_eq!([plot.matches("class=\"line\"").count(), plot.matches("stroke-dasharray").count()], [2, 1]);
    assert!(!plot.contains("var(") && !plot.contains("<style"));
}

#[test]
#[ignore = "needs chromium and resvg"]
fn a_downloaded_plot_is_drawn_in_its_colours_outside_a_browser() {
    let scratch = two_traces();
    let script =
        r#"return $$("a[download]").map((a) => [a.download, decodeURIComponent(a.href.split(",")[1])]);"#;
    let page = scratch.ok("sweep a b --vary sm.count=1,4 --html -");
    let Value::Array(files) = browser::evaluate(&page, script) else { panic!("no list") };
    assert_eq!(files.len(), page.matches("class=\"sizes\"").count());
    assert_contains(
        &json!(files).to_string(),
        &["speed-up-by-workload.svg", "speed-up-against-sm.count.svg"],
    );
    for file in files {
        let svg = scratch.write(file[0].as_str().unwrap(), file[1].as_str().unwrap());
        assert!(Command::new("resvg").arg(svg).arg(scratch.path("plot.png")).status().unwrap().success());
        // The browser reads the picture's pixels: white paper, and the first two colours of the palette.
        let bytes = std::fs::read(scratch.path("plot.png")).unwrap();
        let script = format!(
            r#"const image = new Image();
            image.src = "data:image/png;base64," + btoa({bytes:?}.map((byte) => String.fromCharCode(byte)).join(""));
            await new Promise((loaded) => (image.onload = loaded));
            const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
            canvas.drawImage(image, 0, 0);
            const pixels = new Uint32Array(canvas.getImageData(0, 0, image.width, image.height).data.buffer);
            const count = (colour) => pixels.filter((pixel) => pixel === colour).length;
            return [count(0xffffffff) > pixels.length / 2, count(0xffd06f2f) > 50, count(0xff2a80e8) > 50];"#
        );
        assert_eq!(browser::evaluate("<title></title>", &script), json!([true, true, true]), "{}", file[0]);
    }
}

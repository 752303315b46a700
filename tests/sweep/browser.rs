//! Opening a page in headless Chromium.

use std::process::Command;

use serde_json::Value;

/// Runs before the page's own script, and notes whatever goes wrong or is requested.
const WATCH: &str = r#"<script>
window.faults = [];
addEventListener("error", (event) => faults.push(event.message ?? "a resource failed"), true);
addEventListener("securitypolicyviolation", (event) => faults.push("requested " + event.blockedURI));
</script>"#;

/// [`evaluate_at`] the width of a laptop.
pub fn evaluate(page: &str, script: &str) -> Value {
    evaluate_at(1280, page, script)
}

/// What the body `script` of an async function returns in `page`, when that is `width` pixels wide. It may use
/// `$` and `$$` to select, and `away.html` is a page that goes straight back. A script error or a request by
/// the page fails the test.
pub fn evaluate_at(width: u32, page: &str, script: &str) -> Value {
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let browser = names.into_iter().find(|name| super::on_path(name)).expect("chromium is not on PATH");
    let probe = format!(
        r#"<script>addEventListener("pageshow", () => setTimeout(async () => {{
            const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
            let value;
            try {{ value = await (async () => {{ {script} }})(); }} catch (error) {{ faults.push(String(error)); }}
            parent.postMessage(JSON.stringify({{ faults, value }}), "*");
        }}, 50));</script>"#
    );
    // A window cannot be as narrow as a phone, and a frame can.
    let frame = format!(
        r#"<script>onmessage = (event) => document.documentElement.textContent =
            "RESULT" + new TextEncoder().encode(event.data).join(",") + "RESULT";</script>
        <iframe src="page.html" width="{width}" height="800"></iframe>"#
    );
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("page.html", &(page.replacen("<title>", &format!("{WATCH}<title>"), 1) + &probe));
    write("away.html", "<script>onload = () => setTimeout(() => history.back());</script>");
    write("frame.html", &frame);
    let output = Command::new(browser)
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1400,900"])
        .args(["--virtual-time-budget=20000", "--dump-dom"])
        // Chromium refuses to start as root with its sandbox on.
        .args(super::is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(folder.path().join("frame.html"))
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let bytes =
        dom.split("RESULT").nth(1).unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let bytes: Vec<u8> =
        bytes.split(',').map(|byte| byte.parse().expect("the script gave no result")).collect();
    let mut result: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(result["faults"], serde_json::json!([]));
    result["value"].take()
}

//! Opening a page in headless Chromium.

use std::process::Command;

use serde_json::Value;

/// Runs before the page's own script, and notes whatever goes wrong or is requested.
const WATCH: &str = r#"<script>
window.faults = [];
addEventListener("error", (event) => faults.push(event.message ?? "a resource failed"), true);
addEventListener("securitypolicyviolation", (event) => faults.push("requested " + event.blockedURI));
</script>"#;

/// What the function body `script` returns in `page`.
/// It may use `$` and `$$` to select. A script error or a request by the page fails the test.
pub fn evaluate(page: &str, script: &str) -> Value {
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let browser = names.into_iter().find(|name| super::on_path(name)).expect("chromium is not on PATH");
    let probe = format!(
        r#"<script>addEventListener("load", () => {{
            const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
            let value;
            try {{ value = (() => {{ {script} }})(); }} catch (error) {{ faults.push(String(error)); }}
            const bytes = new TextEncoder().encode(JSON.stringify({{ faults, value }}));
            document.documentElement.textContent = "RESULT" + bytes.join(",") + "RESULT";
        }});</script>"#
    );
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    std::fs::write(&file, page.replacen("<title>", &format!("{WATCH}<title>"), 1) + &probe).unwrap();
    let output = Command::new(browser)
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1280,900", "--dump-dom"])
        // Chromium refuses to start as root with its sandbox on.
        .args(super::is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&file)
        .output()
        .unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let bytes =
        dom.split("RESULT").nth(1).unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let bytes: Vec<u8> = bytes.split(',').map(|byte| byte.parse().unwrap()).collect();
    let mut result: Value = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(result["faults"], serde_json::json!([]));
    result["value"].take()
}

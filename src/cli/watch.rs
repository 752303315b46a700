//! The progress bar and the signals that stop a command.

use std::io::IsTerminal;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);
const STEPS: u64 = 10_000;

/// The bar on the screen.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// A progress that Ctrl-C, SIGTERM or SIGHUP stops. A Ctrl-C after that ends the program at once. The
/// other two never do, since `timeout`, Slurm and closing terminals send them more than once.
pub fn interruptible() -> Progress {
    let progress = Progress::default();
    // Without the handlers Ctrl-C still ends the program, only without the results so far.
    let _ = flag::register_conditional_shutdown(SIGINT, super::INTERRUPTED.into(), progress.stop_flag())
        .and_then(|_| flag::register(SIGINT, progress.stop_flag()));
    for signal in [SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
        let _ = flag::register(signal, progress.stop_flag());
    }
    progress
}

/// Whether the program was started deaf to `signal`, as by `nohup`.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Does `work`. If it takes long and standard error is a terminal, a bar shows `progress` meanwhile.
pub fn with_bar<T>(label: &'static str, progress: &Progress, work: impl FnOnce() -> T) -> T {
    with_bar_of(label, || progress.fraction(), work)
}

/// Like [`with_bar`], for work whose progress from 0 to 1 has to be worked out.
pub fn with_bar_of<T>(label: &'static str, fraction: impl Fn() -> f64 + Send, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    std::thread::scope(|scope| {
        let (_working, ended) = mpsc::channel();
        scope.spawn(move || show_bar(label, fraction, &ended));
        work()
    })
}

fn show_bar(label: &'static str, fraction: impl Fn() -> f64, ended: &Receiver<()>) {
    let goes_on = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    if !goes_on(PATIENCE) {
        return;
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left");
    let bar = ProgressBar::new(STEPS).with_message(label).with_style(style.expect("the template is valid"));
    *SHOWN.lock() = Some(bar.clone());
    while goes_on(REFRESH) {
        bar.set_position((fraction() * STEPS as f64) as u64);
    }
    bar.finish_and_clear();
    *SHOWN.lock() = None;
}

/// Lets `print` write whole lines to the terminal without mixing them with a bar.
pub fn above_bar<T>(print: impl FnOnce() -> T) -> T {
    match &*SHOWN.lock() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}
